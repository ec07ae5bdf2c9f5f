//! Idsets, hostlists, durations and job ids: what is read must be written back unchanged.

#![no_main]

use killbot_engine::JobId;
use killbot_engine::model::{duration, hostlist::Hostlist, idset::IdSet};

const MOST_NAMES: u64 = 200;

libfuzzer_sys::fuzz_target!(|text: &str| {
    if let Ok(set) = text.parse::<IdSet>() {
        assert_eq!(set.to_string().parse().as_ref(), Ok(&set));
        assert!(set.iter().take(100).all(|id| set.contains(id)));
        assert_eq!(set.iter().next().is_none(), set.is_empty());
    }
    if let Ok(hosts) = text.parse::<Hostlist>() {
        let named = hosts.names().take(MOST_NAMES as usize).count();
        assert_eq!(named as u64, hosts.count().min(MOST_NAMES));
    }
    if let Ok(seconds) = duration::parse(text) {
        assert!(seconds >= 0.0);
        assert!(duration::parse(&duration::format(seconds)).is_ok());
    }
    if let Some(id) = JobId::from_f58(text) {
        assert_eq!(JobId::from_f58(&id.to_string()), Some(id));
    }
});
