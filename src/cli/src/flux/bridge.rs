//! The Python process through which the command reaches Flux, so that it need not link to it.

use std::fmt;
use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdout, Command, Stdio};

use anyhow::{Context, Result, ensure};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

/// An error that Flux reported.
#[derive(Debug, Deserialize)]
pub struct Refusal {
    errno: String,
    message: String,
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Refusal {}

/// Whether Flux refused with this errno, given by its name.
pub fn is_errno(error: &anyhow::Error, errno: &str) -> bool {
    error.downcast_ref::<Refusal>().is_some_and(|refusal| refusal.errno == errno)
}

/// None in place of a refusal with one of these errnos.
pub fn unless_errno<T>(result: Result<T>, errnos: &[&str]) -> Result<Option<T>> {
    match result {
        Err(error) if errnos.iter().any(|errno| is_errno(&error, errno)) => Ok(None),
        other => other.map(Some),
    }
}

/// Puts `advice` in place of the words of a refusal with this errno.
pub fn reword(mut error: anyhow::Error, errno: &str, advice: &str) -> anyhow::Error {
    if let Some(refusal) = error.downcast_mut::<Refusal>().filter(|found| found.errno == errno) {
        refusal.message = advice.into();
    }
    error
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum Reply<T> {
    Ok(T),
    Error(Refusal),
}

pub struct Bridge {
    python: Child,
    replies: BufReader<ChildStdout>,
}

impl Bridge {
    pub fn start() -> Result<Self> {
        let mut python = Command::new("flux")
            .args(["python", "-c", include_str!("bridge.py")])
            // `python -c` imports from its working directory, where anyone may have left a json.py.
            .current_dir("/")
            // Within a job this names the job's own namespace, which does not hold the log.
            .env_remove("FLUX_KVS_NAMESPACE")
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .context("cannot run `flux`; install Flux, or add it to PATH")?;
        let replies = BufReader::new(python.stdout.take().context("no pipe from `flux python`")?);
        Ok(Self { python, replies })
    }

    /// Calls a method of `Bridge` in bridge.py.
    pub fn call<T: DeserializeOwned>(&mut self, op: &str, args: Value) -> Result<T> {
        const LOST: &str = "`flux python` ended early; check that Flux's Python bindings work";
        let requests = self.python.stdin.as_mut().context(LOST)?;
        let request = format!("{}\n", json!({"op": op, "args": args}));
        requests.write_all(request.as_bytes()).context(LOST)?;
        let mut line = String::new();
        ensure!(self.replies.read_line(&mut line).context(LOST)? > 0, LOST);
        let reply = serde_json::from_str(&line)
            .context("cannot read the answer; are the plugin and the command of one release?")?;
        match reply {
            Reply::Ok(value) => Ok(value),
            Reply::Error(refusal) => Err(refusal.into()),
        }
    }
}

impl Drop for Bridge {
    fn drop(&mut self) {
        // It holds nothing that needs saving, and Python is slow to exit by itself.
        let _ = self.python.kill();
        let _ = self.python.wait();
    }
}
