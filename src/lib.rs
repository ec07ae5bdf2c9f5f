//! The jobtap plugin.
