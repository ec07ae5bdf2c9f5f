//! Models of how other schedulers choose victims.
//!
//! Each answers the engine's own question, so it has the same fit test and claim as `minkill`.
//! A job's class stands for what those schedulers call its priority.

mod kubernetes;
mod kueue;
mod slurm;

pub use kubernetes::Kubernetes;
pub use kueue::Kueue;
pub use slurm::Slurm;

#[cfg(test)]
mod tests {
    use killbot_engine::JobId;
    use killbot_engine::model::resources::Amount;
    use killbot_engine::search::{Candidate, Chooser, Part, Problem, Site};

    use super::*;

    const ALL: [&dyn Chooser; 4] =
        [&Slurm::SmallestFirst, &Slurm::YoungestFirst, &Kueue, &Kubernetes];

    /// Full nodes of four cores, a need of `need` nodes with `cores` free, and jobs given as
    /// first node, node count, cores on each and start time.
    fn problem(need: u64, cores: u32, jobs: &[(u32, u32, u32, f64)]) -> Problem {
        let nodes = jobs.iter().map(|job| job.0 + job.1).max().unwrap();
        let site = |rank| Site {
            rank: Some(rank),
            free: Amount::ZERO,
            step: Amount::new(cores, 0),
            max_steps: 1,
            worth: 1,
        };
        let mut problem =
            Problem { sites: (0..nodes).map(site).collect(), need, ..Problem::default() };
        for (&(first, nodes, cores, started), id) in jobs.iter().zip(0..) {
            let job = Candidate {
                id: JobId(id),
                class: 0.0,
                priority: 16,
                default_repo: false,
                started,
                nodes,
                cost: 1.0,
                parts: 0..0,
            };
            problem.push(
                job,
                (first..first + nodes).map(|site| Part { site, amount: Amount::new(cores, 0) }),
            );
        }
        problem
    }

    fn victims(model: &dyn Chooser, problem: &Problem) -> Vec<usize> {
        let mut victims = model.choose(problem).unwrap();
        victims.sort_unstable();
        victims
    }

    #[test]
    fn slurm_ends_only_the_widest_job_in_its_manuals_example() {
        let problem = problem(8, 4, &[(0, 2, 4, 0.0), (2, 4, 4, 0.0), (6, 8, 4, 0.0)]);
        assert_eq!(victims(&Slurm::SmallestFirst, &problem), [2]);
    }

    #[test]
    fn slurm_goes_by_size_unless_told_to_go_by_age() {
        let problem = problem(1, 4, &[(0, 1, 4, 0.0), (1, 2, 4, 9.0)]);
        assert_eq!(victims(&Slurm::SmallestFirst, &problem), [0]);
        assert_eq!(victims(&Slurm::YoungestFirst, &problem), [1]);
    }

    #[test]
    fn slurm_spares_jobs_that_are_off_the_placement() {
        let problem =
            problem(1, 4, &[(0, 1, 2, 9.0), (1, 1, 2, 8.0), (1, 1, 2, 7.0), (0, 1, 2, 0.0)]);
        assert_eq!(victims(&Slurm::YoungestFirst, &problem), [1, 2]);
    }

    #[test]
    fn kueue_takes_the_youngest_and_then_spares_what_it_can() {
        let problem =
            problem(4, 4, &[(0, 1, 4, 9.0), (1, 1, 4, 8.0), (2, 3, 4, 7.0), (5, 4, 4, 0.0)]);
        assert_eq!(victims(&Kueue, &problem), [0, 2]);
    }

    #[test]
    fn kubernetes_puts_the_oldest_back_beside_its_placement() {
        let problem =
            problem(1, 2, &[(0, 1, 1, 5.0), (0, 1, 1, 1.0), (0, 1, 1, 7.0), (0, 1, 1, 2.0)]);
        assert_eq!(victims(&Kubernetes, &problem), [0, 2]);
    }

    #[test]
    fn a_smaller_class_goes_first_whatever_its_age() {
        let mut problem = problem(1, 2, &[(0, 1, 2, 9.0), (0, 1, 2, 0.0)]);
        problem.candidates[0].class = 60.0;
        for model in [&Slurm::SmallestFirst as &dyn Chooser, &Kueue, &Kubernetes] {
            assert_eq!(victims(model, &problem), [1]);
        }
    }

    #[test]
    fn no_model_kills_in_vain_or_without_need() {
        for model in ALL {
            assert_eq!(model.choose(&problem(3, 4, &[(0, 2, 4, 0.0)])), None);
            assert_eq!(model.choose(&problem(0, 4, &[(0, 2, 4, 0.0)])), Some(Vec::new()));
        }
    }
}
