// SPDX-License-Identifier: LGPL-3.0-only

//! One of the commands of a job, known again in each of the job's runs, and whether it has
//! succeeded. docs/formats.md gives the files.

use std::fs::{self, DirBuilder, File};
use std::io::{self, ErrorKind};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::{env, path};

use anyhow::{Context, Result, bail, ensure};
use killbot_engine::stored;

use super::Args;
use crate::flux::Subject;
use crate::life::Life;

const VERSION: u32 = 1;

/// A task of that command.
pub struct Member {
    /// The path of each of its files begins with this.
    stem: PathBuf,
    /// How often the job has been requeued.
    run: u32,
    rank: u32,
    tasks: u32,
}

impl Member {
    /// Fails if another command of this run would be taken for it.
    pub fn claim(args: &Args) -> Result<Self> {
        let (flux, job) = Subject::enclosing().find().context("cannot tell which job this is")?;
        let life = Life::read(&flux, job)?.context("cannot read this job's eventlog")?;
        let own = || Some((job, life.eventlog.first()?.timestamp));
        let first = stored::restart(&life.eventlog).map(|it| (it.first, it.submitted));
        let (first, submitted) = first.or_else(own).context("this job's eventlog is empty")?;
        // Another instance may have given out the same id, but not in the same second.
        let name = format!(".killbot-{VERSION}-{first}-{}", submitted as u64);
        let directory = path::absolute(args.dir.join(name))?;
        make_private(&directory).with_context(|| {
            format!("cannot keep state in {}; give another --dir", directory.display())
        })?;
        let number = |name| env::var(name).ok()?.parse().ok();
        let member = Self {
            stem: directory.join(key(args)?),
            run: stored::requeue_count(&life.eventlog),
            rank: number("FLUX_TASK_RANK").unwrap_or(0),
            tasks: number("FLUX_JOB_SIZE").unwrap_or(1),
        };
        match File::create_new(member.claim_path()) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => bail!(
                "this job has run the same command before, and after a requeue the two could not \
                 be told apart; give each its own --name"
            ),
            claimed => claimed.with_context(|| format!("cannot write in {}", directory.display())),
        }?;
        Ok(member)
    }

    /// After a failure the job may try the command again.
    pub fn give_up(&self) {
        // If the claim stays, the next try says so.
        _ = fs::remove_file(self.claim_path());
    }

    pub fn note_success(&self) -> Result<()> {
        let path = self.path_of(self.rank, "done");
        fs::write(&path, format!("{}\n", self.run))
            .with_context(|| format!("cannot write {}", path.display()))
    }

    pub fn has_succeeded(&self) -> bool {
        self.run_of_success(self.rank).is_some()
    }

    /// Tasks that work together must all run again, or none.
    pub fn have_all_tasks_succeeded(&self) -> bool {
        let run = self.run_of_success(self.rank);
        run.is_some() && (0..self.tasks).all(|rank| self.run_of_success(rank) == run)
    }

    /// Where this task may keep more.
    pub fn path(&self, ending: &str) -> PathBuf {
        self.path_of(self.rank, ending)
    }

    /// A file that a crash has left empty notes no success.
    fn run_of_success(&self, rank: u32) -> Option<u32> {
        fs::read_to_string(self.path_of(rank, "done")).ok()?.trim().parse().ok()
    }

    fn claim_path(&self) -> PathBuf {
        self.path(&format!("run-{}", self.run))
    }

    fn path_of(&self, rank: u32, ending: &str) -> PathBuf {
        self.stem.with_extension(format!("{rank}.{ending}"))
    }
}

/// A saved process holds secrets, and whoever could plant one could run anything as this user.
fn make_private(directory: &Path) -> Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(directory)?;
    let found = fs::symlink_metadata(directory)?;
    let is_private = found.uid() == uzers::get_effective_uid() && found.mode() & 0o022 == 0;
    ensure!(found.is_dir() && is_private, "it is not yours alone");
    Ok(())
}

fn key(args: &Args) -> io::Result<String> {
    let words = match &args.name {
        Some(name) => vec![name.into()],
        None => {
            let copy = env::var_os("FLUX_JOB_CC").unwrap_or_default();
            [&[env::current_dir()?.into(), copy], &args.command[..]].concat()
        }
    };
    Ok(digest(words.iter().map(|word| word.as_bytes())))
}

/// FNV-1a of 128 bits, which unlike the standard hasher is the same in every release.
fn digest<'a>(words: impl Iterator<Item = &'a [u8]>) -> String {
    const BASIS: u128 = 0x6c62272e07bb014262b821756295c58d;
    const PRIME: u128 = 0x0000000001000000000000000000013b;
    let bytes = words.flat_map(|word| word.iter().chain(&[0]));
    format!("{:032x}", bytes.fold(BASIS, |sum, &it| (sum ^ u128::from(it)).wrapping_mul(PRIME)))
}

#[test]
fn a_key_keeps_words_apart_and_is_that_of_version_1() {
    let key = |words: &[&str]| digest(words.iter().map(|word| word.as_bytes()));
    assert_ne!(key(&["ab", "c"]), key(&["a", "bc"]));
    assert_eq!(key(&["a"]), "0880954519ab1be95aa0733055b70e0c");
}
