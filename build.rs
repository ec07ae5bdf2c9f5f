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
    bindgen::builder()
        .header("include/shim.h")
        .clang_arg("-DHAVE_FLUX_HEADERS")
        .clang_args(include_paths.iter().map(|path| format!("-I{}", path.display())))
        // Families whose signatures need no type but those below and those of src/ffi/sys.rs.
        .allowlist_function("killbot_.*|json_(array_get|.*_value|string_length|object_(get|iter.*|update))")
        .allowlist_function("flux_future_(create|destroy|error_string|get|set_flux|then)|flux_get_reactor")
        .allowlist_function("flux_job_(id_parse|kvs_key)|flux_kvs_(commit|lookup(_get)?|txn_(create|destroy|put|unlink))")
        .allowlist_function("flux_jobtap_(call|dependency_.*|get_flux|job_(event_posted|lookup)|reprioritize_.*|service_.*)")
        .allowlist_function("flux_msg_((de|in)cref|[gs]et_(rolemask|userid))|flux_request_(de|en)code")
        .allowlist_function("flux_plugin_(add_handler|arg_(create|destroy|set)|aux_set|get_conf|set_name)")
        .allowlist_function("flux_respond(_error)?|flux_rpc_(get|message)|flux_timer_watcher_.*")
        .allowlist_function("flux_watcher_(destroy|start|stop)")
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
