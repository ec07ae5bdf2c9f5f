//! Bounds on what any user can put in a jobspec. Past one, the job is left unmodelled.

/// Levels of nesting in resources or constraints.
pub const MAX_DEPTH: usize = 16;
/// Operators, values and ranges in one job's constraints.
pub const MAX_TERMS: usize = 16_384;
/// The greatest rank, core id or GPU id.
pub const MAX_ID: u32 = (1 << 20) - 1;
/// Host names in one job's constraints.
pub const MAX_HOSTS: u64 = 65_536;
/// Bytes in a host name.
pub const MAX_HOST_NAME: usize = 255;
/// Any one count, and any product of counts.
pub const MAX_COUNT: u32 = 1 << 28;
/// Bytes of JSON in a job's resources, in its constraints, or in any one attribute that is read.
pub const MAX_TEXT: usize = 256 * 1024;
/// Levels of nesting in that JSON.
pub const MAX_JSON_DEPTH: usize = 128;
/// Bytes kept of a bank's or queue's name.
pub const MAX_NAME: usize = 256;
