// SPDX-License-Identifier: LGPL-3.0-only

//! The calls on signals, processes and sockets that the standard library lacks.

use std::ffi::c_int;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd, RawFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::time::Duration;
use std::{io, mem, ptr};

/// Signals that wait to be taken, and have no other effect. Threads and children inherit that.
pub struct Signals(libc::sigset_t);

impl Signals {
    /// It must be called before any thread is started.
    pub fn block(numbers: impl IntoIterator<Item = c_int>) -> Self {
        // SAFETY: zeroes are a valid set, and each call reads or writes only that.
        unsafe {
            let mut set = mem::zeroed();
            libc::sigemptyset(&raw mut set);
            numbers.into_iter().for_each(|number| _ = libc::sigaddset(&raw mut set, number));
            libc::pthread_sigmask(libc::SIG_BLOCK, &raw const set, ptr::null_mut());
            Self(set)
        }
    }

    pub fn take(&self, within: Duration) -> Option<c_int> {
        let time =
            libc::timespec { tv_sec: within.as_secs() as _, tv_nsec: within.subsec_nanos() as _ };
        // SAFETY: it only reads the set and the time.
        let number =
            unsafe { libc::sigtimedwait(&raw const self.0, ptr::null_mut(), &raw const time) };
        (number > 0).then_some(number)
    }

    /// The command gets these signals as usual, and is killed if this thread ends.
    pub fn unblock_in(&self, command: &mut Command) {
        let set = self.0;
        // SAFETY: both calls may be made after a fork, and only read the set.
        unsafe {
            command.pre_exec(move || {
                libc::sigprocmask(libc::SIG_UNBLOCK, &raw const set, ptr::null_mut());
                checked(libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL)).map(drop)
            });
        }
    }
}

/// The command inherits `file` with this number.
pub fn pass_as(command: &mut Command, file: OwnedFd, number: RawFd) {
    // SAFETY: dup2 may be called after a fork, and the closure keeps the file open.
    unsafe { command.pre_exec(move || checked(libc::dup2(file.as_raw_fd(), number)).map(drop)) };
}

/// No child inherits this descriptor. It need not be open.
pub fn keep_from_children(number: RawFd) {
    // SAFETY: the flag changes nothing for this process.
    unsafe { libc::fcntl(number, libc::F_SETFD, libc::FD_CLOEXEC) };
}

/// The group of a child that leads one.
pub fn kill_group(leader: u32) {
    // SAFETY: it touches no memory.
    unsafe { libc::killpg(leader as libc::pid_t, libc::SIGKILL) };
}

/// Connects from a socket that has a name. A name that begins with a zero is no file.
pub fn connect_as(name: &[u8], path: &[u8]) -> io::Result<UnixStream> {
    const SIZE: libc::socklen_t = size_of::<libc::sockaddr_un>() as _;
    let address = |bytes: &[u8]| libc::sockaddr_un {
        sun_family: libc::AF_UNIX as _,
        sun_path: std::array::from_fn(|i| bytes.get(i).map_or(0, |&byte| byte as _)),
    };
    let (own, other) = (address(name), address(path));
    // SAFETY: the descriptor is new and so ours, and each address has that size.
    unsafe {
        let raw = checked(libc::socket(libc::AF_UNIX, libc::SOCK_STREAM | libc::SOCK_CLOEXEC, 0))?;
        let stream = UnixStream::from_raw_fd(raw);
        checked(libc::bind(raw, (&raw const own).cast(), SIZE))?;
        checked(libc::connect(raw, (&raw const other).cast(), SIZE))?;
        Ok(stream)
    }
}

fn checked(result: c_int) -> io::Result<c_int> {
    if result < 0 { Err(io::Error::last_os_error()) } else { Ok(result) }
}
