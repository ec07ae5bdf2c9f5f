//! Thread CPU time, which other work on the machine disturbs least.

use cpu_time::ThreadTime;

/// The result, and the milliseconds that it took.
pub fn timed<T>(work: impl FnOnce() -> T) -> (T, f64) {
    let start = ThreadTime::now();
    let result = std::hint::black_box(work());
    (result, start.elapsed().as_secs_f64() * 1e3)
}

/// The least of each figure over some rounds.
pub fn least<const N: usize>(rounds: usize, mut round: impl FnMut() -> [f64; N]) -> [f64; N] {
    (0..rounds).fold([f64::INFINITY; N], |least, _| {
        let figures = round();
        std::array::from_fn(|at| least[at].min(figures[at]))
    })
}
