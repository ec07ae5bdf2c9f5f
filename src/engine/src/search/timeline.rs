// SPDX-License-Identifier: LGPL-3.0-only

//! When a job would fit, if what is in its way came back at known times.

use super::{Fit, Part, Problem};

/// The least time by which enough has come back: minus infinity if the job fits as it is.
/// Halving finds it without sorting. The problem's own candidates play no part.
pub fn time_to_fit(problem: &Problem, mut returns: Vec<(f64, Part)>) -> Option<f64> {
    let mut fit = Fit::new(problem);
    if fit.fits() {
        return Some(f64::NEG_INFINITY);
    }
    // Those before `open` are back, and do not suffice.
    let (mut open, mut time) = (&mut returns[..], None);
    while !open.is_empty() {
        let middle = open.len() / 2;
        open.select_nth_unstable_by(middle, |a, b| a.0.total_cmp(&b.0));
        let suffices = |(_, part): &(f64, Part)| {
            fit.set_part(part, true);
            fit.fits()
        };
        match open[..=middle].iter().position(suffices) {
            Some(last) => {
                open[..=last].iter().for_each(|(_, part)| fit.set_part(part, false));
                (time, open) = (Some(open[middle].0), &mut open[..middle]);
            }
            None => open = &mut open[middle + 1..],
        }
    }
    time
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::search::samples::any_problem;

    #[test]
    fn halving_finds_the_time_that_sorting_does() {
        for problem in (0..300).map(any_problem) {
            let time = |at: &usize| problem.candidates[*at].cost;
            let mut order: Vec<usize> = (0..problem.candidates.len()).collect();
            let parts = |&at: &usize| problem.parts_of(at).iter().map(move |&p| (time(&at), p));
            let returns = order.iter().flat_map(parts).collect();
            order.sort_by(|a, b| time(a).total_cmp(&time(b)));
            let last = |length| order[..length].last().map_or(f64::NEG_INFINITY, time);
            assert_eq!(time_to_fit(&problem, returns), problem.prefix_that_fits(&order).map(last));
        }
    }
}
