//! flux-accounting's answer to a query.

#![no_main]

use killbot_engine::model::accounting::Accounting;

libfuzzer_sys::fuzz_target!(|text: &str| {
    let Ok(accounting) = Accounting::parse(text) else { return };
    let Some(association) = accounting.association(1, "a") else { return };
    let [less, more] = [0, u32::MAX].map(|added| accounting.excess(association, "q", [added; 5]));
    assert!(less.iter().zip(more).all(|(&less, more)| less <= more));
});
