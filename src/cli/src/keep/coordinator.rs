// SPDX-License-Identifier: LGPL-3.0-only

//! A DMTCP coordinator for one program.
//!
//! By itself a coordinator listens on every address, and lets anyone save or kill its program. So
//! it is handed a Unix socket in a private directory, and its clients come through the gate.

use std::fs::{self, DirBuilder, File};
use std::io::ErrorKind;
use std::os::fd::{AsRawFd, RawFd};
use std::os::unix::fs::DirBuilderExt;
use std::os::unix::net::UnixListener;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant, SystemTime};
use std::{env, thread};

use anyhow::{Context, Result, bail, ensure};

use super::gate;
use crate::ffi::process;

/// A coordinator listens on this descriptor if it finds it open.
const LISTENER: RawFd = 821;
const COMPLAINTS: &str = "complaints";
/// How long a program's other processes may outlast its first, once they are told to exit.
const EXIT_TAKES: Duration = Duration::from_secs(30);

pub struct Coordinator {
    child: Child,
    port: u16,
    scratch: Scratch,
}

impl Coordinator {
    /// It ends the program after a save, which then cannot do anything that would be done twice.
    pub fn start(saves_to: &Path) -> Result<Self> {
        let scratch = Scratch::new().context("cannot make a temporary directory; set TMPDIR")?;
        // The directory's own path may be too long for a socket.
        let socket = format!("/proc/self/fd/{}/coordinator", scratch.opened.as_raw_fd());
        let listener = UnixListener::bind(&socket).context("cannot make a socket in TMPDIR")?;
        let port = gate::open(socket).context("cannot listen on the loopback address")?;
        // The port is taken, so a coordinator that passed over our socket would fail, and not listen.
        let mut command = command("dmtcp_coordinator", port, &scratch.path);
        command.args(["--quiet", "--quiet", "--exit-on-last", "--kill-after-ckpt", "--ckptdir"]);
        command.arg(saves_to).stdin(Stdio::null()).stdout(Stdio::null());
        process::pass_as(&mut command, listener.into(), LISTENER);
        match command.spawn() {
            Err(error) if error.kind() == ErrorKind::NotFound => {
                bail!("dmtcp_coordinator is not on PATH; install DMTCP on the compute nodes")
            }
            child => Ok(Self { child: child.context("cannot start DMTCP")?, port, scratch }),
        }
    }

    pub fn client(&self, name: &str) -> Command {
        let mut command = command(name, self.port, &self.scratch.path);
        // DMTCP writes nothing to a standard error that is a socket, as Flux's is.
        command.env("JALIB_STDERR_PATH", self.scratch.path.join(COMPLAINTS));
        command
    }

    /// What DMTCP would have written to standard error.
    pub fn complaints(&self) -> String {
        String::from_utf8_lossy(&fs::read(self.scratch.path.join(COMPLAINTS)).unwrap_or_default())
            .into()
    }

    /// Returns whether the save has begun.
    pub fn ask_to_save(&self) -> Result<bool> {
        let output =
            command("dmtcp_command", self.port, &self.scratch.path).arg("--checkpoint").output();
        Ok(output.context("cannot run dmtcp_command")?.status.success())
    }

    /// Returns when nothing is being written any more.
    pub fn finish_save(&mut self, program: &mut Child) -> Result<()> {
        program.wait()?;
        let deadline = Instant::now() + EXIT_TAKES;
        while self.child.try_wait()?.is_none() {
            ensure!(Instant::now() < deadline, "its first process has exited, and others have not");
            thread::sleep(Duration::from_millis(20));
        }
        Ok(())
    }
}

impl Drop for Coordinator {
    fn drop(&mut self) {
        // It may have exited.
        _ = (self.child.kill(), self.child.wait());
    }
}

fn command(name: &str, port: u16, scratch: &Path) -> Command {
    let mut command = Command::new(name);
    command.env("DMTCP_COORD_HOST", "127.0.0.1").env("DMTCP_COORD_PORT", port.to_string());
    // A save on a timer would end the program.
    command.env("DMTCP_TMPDIR", scratch).env_remove("DMTCP_CHECKPOINT_INTERVAL");
    command
}

struct Scratch {
    path: PathBuf,
    opened: File,
}

impl Scratch {
    fn new() -> Result<Self> {
        let now = SystemTime::UNIX_EPOCH.elapsed()?.as_nanos();
        let path = env::temp_dir().join(format!("killbot-{}-{now}", std::process::id()));
        DirBuilder::new().mode(0o700).create(&path)?;
        Ok(Self { opened: File::open(&path)?, path })
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        // Flux removes a job's TMPDIR in any case.
        _ = fs::remove_dir_all(&self.path);
    }
}
