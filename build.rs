//! Compiles the C shim and, where Flux's headers and libclang exist, generates the bindings.
//!
//! Without them the project's own declarations stand in. With them, the build fails unless
//! the two agree.

use std::env;
use std::error::Error;
use std::path::PathBuf;

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed=include");
    println!("cargo::rerun-if-changed=src/ffi/shim.c");
    println!("cargo::rerun-if-changed=src/ffi/sys.rs");
    println!("cargo::rustc-check-cfg=cfg(generated_bindings)");

    // Flux's symbols come from the broker that loads us, so nothing is linked.
    let flux =
        pkg_config::Config::new().cargo_metadata(false).env_metadata(true).probe("flux-core");
    let mut shim = cc::Build::new();
    shim.file("src/ffi/shim.c").include("include").flag("-fvisibility=hidden");
    shim.flag("-Werror=format").flag("-Werror=incompatible-pointer-types");
    if let Ok(flux) = flux {
        shim.includes(&flux.include_paths).define("HAVE_FLUX_HEADERS", None);
        if clang_sys::load().is_ok() {
            generate_bindings(&flux.include_paths)?;
        } else {
            println!(
                "cargo::warning=no libclang: the Rust declarations of Flux's API are unchecked"
            );
        }
    }
    shim.try_compile("shim")?;
    Ok(())
}

fn generate_bindings(include_paths: &[PathBuf]) -> Result<(), Box<dyn Error>> {
    let own = std::fs::read_to_string("src/ffi/sys.rs")?;
    let names = own.lines().filter_map(|line| line.strip_prefix("    fn ")?.split('(').next());
    let declared: Vec<&str> = names.collect();
    bindgen::builder()
        .header("include/shim.h")
        .clang_arg("-DHAVE_FLUX_HEADERS")
        .clang_args(include_paths.iter().map(|path| format!("-I{}", path.display())))
        .allowlist_function(declared.join("|"))
        .allowlist_var("FLUX_(JOB_URGENCY|KVS|NODEID|PLUGIN_ARG|ROLE)_.*")
        .allowlist_type("flux_job_state_t|flux_jobid_t|kvs_op|job_urgency|json_type|json_int_t")
        .allowlist_type("flux_(continuation|free|future_init|msg_handler|plugin|watcher)_f")
        // Other types are those of src/ffi/sys.rs, so that signatures can be compared.
        .allowlist_recursively(false)
        .prepend_enum_name(false)
        .generate_comments(false)
        .generate()?
        .write_to_file(PathBuf::from(env::var("OUT_DIR")?).join("flux.rs"))?;
    println!("cargo::rustc-cfg=generated_bindings");
    Ok(())
}
