//! A table of settings.

#![no_main]

use killbot_engine::Settings;
use serde_json::Value;

libfuzzer_sys::fuzz_target!(|text: &[u8]| {
    let Ok(table) = serde_json::from_slice::<Value>(text) else { return };
    let settings = match Settings::from_tables([&table]) {
        Ok(settings) => settings,
        Err(error) => return assert!(!error.0.contains(|c: char| c.is_ascii_control())),
    };
    let delays = [settings.kill_after, settings.patience, settings.grace];
    assert!(delays.iter().all(|seconds| (0.0..f64::INFINITY).contains(seconds)));
    assert!(settings.kill_repeat > 0.0 && settings.plan_timeout > 0.0);
    // The command reads the plugin's settings in this form.
    let sent = serde_json::to_string(&settings).unwrap();
    assert_eq!(serde_json::from_str::<Settings>(&sent).unwrap(), settings);
});
