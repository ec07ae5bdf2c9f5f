//! The man pages, made from the same text as `--help`.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result};
use clap::Command;
use clap_mangen::Man;

pub fn generate(command: Command, directory: &Path) -> Result<()> {
    let mut command = command.disable_help_subcommand(true);
    command.build();
    let write = |page: &Command| {
        let man = Man::new(page.clone())
            .source(concat!("flux-killbot ", env!("CARGO_PKG_VERSION")))
            .manual("Flux Command Reference");
        let mut text = Vec::new();
        man.render(&mut text)?;
        // A hyphenated option cannot be copied or searched for.
        let mut text = String::from_utf8_lossy(&text).replacen(".SH", ".nh\n.ad l\n.SH", 1);
        let parent = if page.has_subcommands() { "flux-jobtap" } else { "flux-killbot" };
        text += &format!(".SH \"SEE ALSO\"\n.BR {parent} (1),\n.BR flux-config-killbot (5)\n");
        fs::write(directory.join(man.get_filename()), text)
    };
    let subcommands = command.get_subcommands().filter(|subcommand| !subcommand.is_hide_set());
    fs::create_dir_all(directory)
        .and_then(|()| subcommands.chain([&command]).try_for_each(write))
        .with_context(|| format!("cannot write man pages to {}", directory.display()))
}
