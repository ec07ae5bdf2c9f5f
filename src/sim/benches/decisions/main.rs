//! The engine's speed, memory and quality of choice. docs/performance.md has the method.
//!
//! An argument picks the parts whose names contain it.

#![forbid(unsafe_code)]

mod centre;
mod events;
mod quality;
mod speed;
mod stopwatch;
mod turns;

#[global_allocator]
static HEAP: peak_alloc::PeakAlloc = peak_alloc::PeakAlloc;

fn main() {
    let filter = std::env::args().skip(1).find(|word| !word.starts_with('-')).unwrap_or_default();
    let parts: [(&str, fn()); 5] = [
        ("speed", speed::run),
        ("turns", turns::run),
        ("events", events::time),
        ("memory", events::memory),
        ("quality", quality::run),
    ];
    for (name, run) in parts.into_iter().filter(|part| part.0.contains(&filter)) {
        println!("\n{name}");
        run();
    }
}

/// Prints a figure against the most that it should be.
fn report(what: &str, detail: &str, ratio: f64, target: f64) {
    let verdict = if ratio <= target { "met" } else { "MISSED" };
    println!("  {what:<44} {detail:<34} {ratio:7.3}  (at most {target}: {verdict})");
}
