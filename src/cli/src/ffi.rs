// SPDX-License-Identifier: LGPL-3.0-only

//! libflux-core, and all of the command's unsafe code. It is loaded at run time, so that `sim`
//! needs no Flux.

pub mod process;

use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::path::Path;
use std::{env, fmt, io, ptr};

use anyhow::{Context, Result};
use libloading::Library;

const SONAME: &str = "libflux-core.so.2";
const NODEID_ANY: u32 = u32::MAX;
const RPC_STREAMING: c_int = 2;
const KVS_READDIR: c_int = 1;
/// The size of a `flux_error_t`.
const ERROR_BYTES: usize = 160;

type Pointer = *mut c_void;
type Text = *const c_char;
type Getter = unsafe extern "C" fn(Pointer, *mut Text) -> c_int;

macro_rules! functions {
    ($($name:ident($($argument:ty),*) $(-> $result:ty)?;)*) => {
        struct Api {
            $($name: unsafe extern "C" fn($($argument),*) $(-> $result)?,)*
            _library: Library,
        }

        impl Api {
            fn of(library: Library) -> Result<Self, libloading::Error> {
                // SAFETY: each has this type in Flux's headers, and the library is kept with them.
                Ok(unsafe { Self { $($name: *library.get(stringify!($name).as_bytes())?,)* _library: library } })
            }
        }
    };
}

functions! {
    flux_close(Pointer);
    flux_future_destroy(Pointer);
    flux_future_error_string(Pointer) -> Text;
    flux_future_reset(Pointer);
    flux_job_id_encode(u64, Text, *mut c_char, usize) -> c_int;
    flux_job_id_parse(Text, *mut u64) -> c_int;
    flux_kvs_lookup(Pointer, Text, c_int, Text) -> Pointer;
    flux_kvs_lookup_get(Pointer, *mut Text) -> c_int;
    flux_kvs_lookup_get_treeobj(Pointer, *mut Text) -> c_int;
    flux_open_ex(Text, c_int, *mut c_char) -> Pointer;
    flux_rpc(Pointer, Text, Text, u32, c_int) -> Pointer;
    flux_rpc_get(Pointer, *mut Text) -> c_int;
}

/// An error that Flux reported.
#[derive(Debug)]
pub struct Refusal {
    pub errno: c_int,
    pub message: String,
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Refusal {}

/// It lasts as long as the process.
#[derive(Clone, Copy)]
pub struct Libflux(&'static Api);

impl Libflux {
    /// The `flux` command says where its connectors are, which is below its own library.
    pub fn load() -> Result<Self> {
        let connectors = env::var_os("FLUX_CONNECTOR_PATH").unwrap_or_default();
        let beside = env::split_paths(&connectors)
            .filter(|it| it.is_absolute())
            .map(|it| it.join("../..").join(SONAME));
        let path = beside.into_iter().find(|it| it.exists()).unwrap_or(Path::new(SONAME).into());
        // SAFETY: its initializers have no requirements.
        let api = unsafe { Library::new(path) }.and_then(Api::of);
        let api = api.context(
            "cannot load Flux's library; install Flux, or add it to PATH and run `flux killbot`",
        )?;
        Ok(Self(Box::leak(Box::new(api))))
    }

    /// With no URI, the instance that the environment names.
    pub fn open(self, uri: Option<&str>) -> Result<Handle> {
        let (uri, mut error) = (uri.map(CString::new).transpose()?, [0; ERROR_BYTES]);
        // SAFETY: the URI is null or a C string, and `error` has the size that Flux fills with one.
        unsafe {
            let raw = (self.0.flux_open_ex)(
                uri.as_deref().map_or(ptr::null(), CStr::as_ptr),
                0,
                error.as_mut_ptr(),
            );
            anyhow::ensure!(!raw.is_null(), owned(error.as_ptr()));
            Ok(Handle { api: self.0, raw })
        }
    }

    pub fn parse_id(self, text: &str) -> Option<u64> {
        let (text, mut id) = (CString::new(text).ok()?, 0);
        // SAFETY: it reads the text, and writes only to `id`.
        (unsafe { (self.0.flux_job_id_parse)(text.as_ptr(), &raw mut id) } == 0).then_some(id)
    }

    /// The letter with which `flux jobs` begins an id. As Python does for it, this takes the C
    /// locale for UTF-8 unless LC_ALL says otherwise. It must be called before any thread is started.
    pub fn id_prefix(self) -> String {
        let mut id = [0; 16];
        // SAFETY: there is one thread, each text is null or a C string, and the size is the buffer's.
        unsafe {
            let locale = owned(libc::setlocale(libc::LC_CTYPE, c"".as_ptr()));
            if matches!(locale.as_str(), "" | "C")
                && env::var_os("LC_ALL").is_none_or(|it| it.is_empty())
            {
                libc::setlocale(libc::LC_CTYPE, c"C.UTF-8".as_ptr());
            }
            (self.0.flux_job_id_encode)(0, c"f58".as_ptr(), id.as_mut_ptr(), id.len());
            owned(id.as_ptr()).chars().next().unwrap_or('f').into()
        }
    }
}

pub struct Handle {
    api: &'static Api,
    raw: Pointer,
}

impl Handle {
    /// Returns the payload of the response, which is empty if it has none.
    pub fn rpc(&self, topic: &str, payload: &str) -> Result<String> {
        self.rpc_to(NODEID_ANY, topic, payload)
    }

    /// For a service that every broker has.
    pub fn rpc_to(&self, rank: u32, topic: &str, payload: &str) -> Result<String> {
        self.send(rank, topic, payload, 0)?.get(self.api.flux_rpc_get)
    }

    /// Waits for a streaming service's last response.
    pub fn drain(&self, topic: &str, payload: &str) -> Result<()> {
        let future = self.send(NODEID_ANY, topic, payload, RPC_STREAMING)?;
        loop {
            match future.get(self.api.flux_rpc_get) {
                // SAFETY: the future is ours, and its payload has been copied.
                Ok(_) => unsafe { (self.api.flux_future_reset)(future.raw) },
                Err(error)
                    if error
                        .downcast_ref()
                        .is_some_and(|it: &Refusal| it.errno == libc::ENODATA) =>
                {
                    return Ok(());
                }
                Err(error) => return Err(error),
            }
        }
    }

    pub fn kvs_text(&self, key: &str) -> Result<String> {
        self.look_up(key, 0)?.get(self.api.flux_kvs_lookup_get)
    }

    /// As a tree object (RFC 11).
    pub fn kvs_directory(&self, key: &str) -> Result<String> {
        self.look_up(key, KVS_READDIR)?.get(self.api.flux_kvs_lookup_get_treeobj)
    }

    fn send(&self, rank: u32, topic: &str, payload: &str, flags: c_int) -> Result<Future<'_>> {
        let (topic, payload) = (CString::new(topic)?, CString::new(payload)?);
        // SAFETY: the handle is open, and the strings are copied.
        self.future(unsafe {
            (self.api.flux_rpc)(self.raw, topic.as_ptr(), payload.as_ptr(), rank, flags)
        })
    }

    /// The namespace is named, for within a job the default is the job's own.
    fn look_up(&self, key: &str, flags: c_int) -> Result<Future<'_>> {
        let key = CString::new(key)?;
        // SAFETY: the handle is open, and the strings are copied.
        self.future(unsafe {
            (self.api.flux_kvs_lookup)(self.raw, c"primary".as_ptr(), flags, key.as_ptr())
        })
    }

    fn future(&self, raw: Pointer) -> Result<Future<'_>> {
        if raw.is_null() {
            Err(io::Error::last_os_error().into())
        } else {
            Ok(Future { handle: self, raw })
        }
    }
}

impl Drop for Handle {
    fn drop(&mut self) {
        // SAFETY: it is ours, and every future borrows it.
        unsafe { (self.api.flux_close)(self.raw) }
    }
}

struct Future<'a> {
    handle: &'a Handle,
    raw: Pointer,
}

impl Future<'_> {
    fn get(&self, getter: Getter) -> Result<String> {
        let mut text = ptr::null();
        // SAFETY: the future is ours and of the getter's kind. Its strings are copied while it lives.
        unsafe {
            if getter(self.raw, &raw mut text) == 0 {
                return Ok(owned(text));
            }
            let errno = io::Error::last_os_error().raw_os_error().unwrap_or(libc::EIO);
            let message = owned((self.handle.api.flux_future_error_string)(self.raw));
            Err(Refusal { errno, message }.into())
        }
    }
}

impl Drop for Future<'_> {
    fn drop(&mut self) {
        // SAFETY: it is ours.
        unsafe { (self.handle.api.flux_future_destroy)(self.raw) }
    }
}

/// # Safety
///
/// `text` must be null or a C string.
unsafe fn owned(text: Text) -> String {
    if text.is_null() {
        String::new()
    } else {
        // SAFETY: it is not null, so the caller guarantees a C string.
        unsafe { CStr::from_ptr(text) }.to_string_lossy().into_owned()
    }
}
