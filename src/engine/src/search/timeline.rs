//! When a job would fit, if what is in its way came back at known times.

use super::{Part, Problem};

/// The least time by which enough has come back: minus infinity if the job fits as it is.
/// Halving finds it without sorting. The problem's own candidates play no part.
pub fn time_to_fit(problem: &Problem, mut returns: Vec<(f64, Part)>) -> Option<f64> {
    if problem.shortfall() == 0 {
        return Some(f64::NEG_INFINITY);
    }
    let mut free: Vec<_> = problem.sites.iter().map(|site| site.free).collect();
    let mut units: u64 = problem.sites.iter().map(|site| site.units(site.free)).sum();
    let mut apply = |part: &Part, is_back: bool| {
        let (site, free) = (&problem.sites[part.site as usize], &mut free[part.site as usize]);
        units -= site.units(*free);
        *free = if is_back { *free + part.amount } else { *free - part.amount };
        units += site.units(*free);
        units >= problem.need
    };
    // Those before `open` are back, and do not suffice.
    let (mut open, mut time) = (&mut returns[..], None);
    while !open.is_empty() {
        let middle = open.len() / 2;
        open.select_nth_unstable_by(middle, |a, b| a.0.total_cmp(&b.0));
        match open[..=middle].iter().position(|(_, part)| apply(part, true)) {
            Some(last) => {
                open[..=last].iter().for_each(|(_, part)| _ = apply(part, false));
                (time, open) = (Some(open[middle].0), &mut open[..middle]);
            }
            None => open = &mut open[middle + 1..],
        }
    }
    time
}
