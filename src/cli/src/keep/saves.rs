// SPDX-License-Identifier: LGPL-3.0-only

//! The saves of one program. A save is written as a draft, and gets a number only when it is whole
//! and on the disk. So one that fails, at whatever point, replaces nothing.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

/// The coordinator writes it once every process has written its image.
const RESTART_SCRIPT: &str = "dmtcp_restart_script.sh";

pub struct Saves {
    directory: PathBuf,
}

impl Saves {
    pub fn open(directory: PathBuf) -> Result<Self> {
        let saves = Self { directory };
        let draft = saves.draft();
        let emptied = if draft.exists() { fs::remove_dir_all(&draft) } else { Ok(()) };
        emptied
            .and_then(|()| fs::create_dir_all(&draft))
            .with_context(|| format!("cannot make {}", draft.display()))?;
        Ok(saves)
    }

    pub fn draft(&self) -> PathBuf {
        self.directory.join("draft")
    }

    /// The image of each process.
    pub fn latest(&self) -> Result<Option<Vec<PathBuf>>> {
        let last = self.numbers()?.into_iter().max();
        Ok(last.map(|it| with_extension(&self.numbered(it), "dmtcp")).transpose()?)
    }

    /// Beside an image DMTCP keeps copies of deleted and mapped files. On resuming it looks for them
    /// where it is to save next, and that save writes over them.
    pub fn lend_files_to_draft(&self, image: &Path) -> io::Result<()> {
        let mut name = image.file_stem().unwrap_or_default().to_owned();
        name.push("_files");
        let (from, to) = (image.with_file_name(&name), self.draft().join(&name));
        if from.is_dir() {
            fs::create_dir(&to)?;
            for file in fs::read_dir(from)? {
                let file = file?;
                fs::copy(file.path(), to.join(file.file_name()))?;
            }
        }
        Ok(())
    }

    pub fn keep_draft(&self) -> Result<()> {
        let draft = self.draft();
        let is_whole = draft.join(RESTART_SCRIPT).exists()
            && !with_extension(&draft, "dmtcp")?.is_empty()
            && with_extension(&draft, "temp")?.is_empty();
        if !is_whole {
            // It may be what has filled the disk.
            fs::remove_dir_all(&draft)?;
        }
        ensure!(is_whole, "DMTCP did not finish writing in {}", draft.display());
        sync(&draft)?;
        let earlier = self.numbers()?;
        fs::rename(&draft, self.numbered(earlier.iter().max().map_or(1, |last| last + 1)))?;
        File::open(&self.directory)?.sync_all()?;
        // One that stays does no harm, and goes with the rest.
        earlier.into_iter().for_each(|number| _ = fs::remove_dir_all(self.numbered(number)));
        Ok(())
    }

    pub fn discard(&self) -> Result<()> {
        fs::remove_dir_all(&self.directory)
            .with_context(|| format!("cannot remove {}", self.directory.display()))
    }

    fn numbered(&self, number: u64) -> PathBuf {
        self.directory.join(number.to_string())
    }

    fn numbers(&self) -> io::Result<Vec<u64>> {
        let number = |path: &PathBuf| path.file_name()?.to_str()?.parse().ok();
        Ok(entries(&self.directory)?.iter().filter_map(number).collect())
    }
}

fn entries(directory: &Path) -> io::Result<Vec<PathBuf>> {
    fs::read_dir(directory)?.map(|entry| Ok(entry?.path())).collect()
}

fn with_extension(directory: &Path, extension: &str) -> io::Result<Vec<PathBuf>> {
    let mut paths = entries(directory)?;
    paths.retain(|path| path.extension().is_some_and(|it| it == extension));
    Ok(paths)
}

fn sync(path: &Path) -> io::Result<()> {
    if path.is_dir() {
        entries(path)?.iter().try_for_each(|entry| sync(entry))?;
    }
    File::open(path)?.sync_all()
}

#[test]
fn only_a_whole_draft_replaces_a_save() {
    let directory = std::env::temp_dir().join(format!("killbot-saves-{}", std::process::id()));
    let save = |names: &[&str]| {
        let saves = Saves::open(directory.clone()).unwrap();
        names.iter().for_each(|name| fs::write(saves.draft().join(name), "").unwrap());
        (saves.keep_draft().is_ok(), saves.latest().unwrap())
    };
    let only = |path| Some(vec![directory.join(path)]);
    assert_eq!(save(&["a.dmtcp"]), (false, None));
    assert_eq!(save(&["a.dmtcp", RESTART_SCRIPT]), (true, only("1/a.dmtcp")));
    assert_eq!(save(&["b.dmtcp", "c.dmtcp.temp", RESTART_SCRIPT]), (false, only("1/a.dmtcp")));
    assert_eq!(save(&[RESTART_SCRIPT]), (false, only("1/a.dmtcp")));
    assert_eq!(save(&["b.dmtcp", RESTART_SCRIPT]), (true, only("2/b.dmtcp")));
    assert_eq!(entries(&directory).unwrap(), [directory.join("2")]);
    fs::remove_dir_all(&directory).unwrap();
}
