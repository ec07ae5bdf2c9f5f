//! The engine's choice of victims against brute force, and against a plain knapsack table.

use crate::placing::{self, Node};
use crate::rig::Rig;
use crate::seeds::{one_in, pick, seeds};
use fastrand::Rng;
use killbot_engine::model::constraint::Constraint;
use killbot_engine::model::request::{Request, Shape};
use killbot_engine::model::resources::{Amount, NodeAmount};
use killbot_engine::search::Problem;
use killbot_engine::settings::Order;
use killbot_engine::{Inventory, JobFacts, JobId, Settings, State};

const NOW: f64 = 1000.0;
const WAITER: u64 = 1 << 32;
const MOST_JOBS: usize = 12;

#[derive(Debug)]
struct Running {
    shares: Vec<NodeAmount>,
    class: f64,
    started: f64,
    priority: u32,
    in_cleanup: bool,
}

/// A job's id is its index.
#[derive(Debug)]
struct Case {
    capacities: Vec<Amount>,
    running: Vec<Running>,
    shape: Shape,
    class: f64,
    excluded: Vec<u32>,
    down: Vec<u32>,
    whole_nodes: bool,
    order: Order,
}

fn any_shape(rng: &mut Rng, most: u32) -> Shape {
    let each = Amount::new(pick(rng, &[1, 1, 2, 3, 4]), pick(rng, &[0, 0, 0, 1, 1, 2]));
    match rng.u8(..3) {
        0 => Shape::Slots { count: rng.u32(1..=2 * most), each },
        kind => Shape::Nodes { count: rng.u32(1..=most), each, exclusive: kind == 1 },
    }
}

impl Case {
    fn mixed(rng: &mut Rng) -> Self {
        let kinds = [Amount::new(4, 0), Amount::new(4, 2), Amount::new(8, 4), Amount::new(6, 1)];
        let capacities: Vec<_> = (0..rng.usize(1..=7)).map(|_| pick(rng, &kinds)).collect();
        let whole_nodes = one_in(rng, 6);
        let mut nodes = placing::idle(&capacities);
        let mut running = Vec::new();
        for _ in 0..40 {
            let mut shuffled = nodes.clone();
            rng.shuffle(&mut shuffled);
            let shares = placing::place(any_shape(rng, 2), whole_nodes, shuffled);
            let Some(shares) = shares.filter(|_| running.len() < MOST_JOBS) else { continue };
            placing::occupy(&mut nodes, &shares);
            running.push(Running {
                shares,
                class: pick(rng, &[0.0, 0.0, 0.0, 0.0, 0.0, 100.0, 100.0, 500.0, f64::INFINITY]),
                started: if rng.bool() { rng.f64() * NOW } else { pick(rng, &[0.0, 900.0, NOW]) },
                priority: rng.u32(1..4),
                in_cleanup: one_in(rng, 16),
            });
        }
        let ranks = 0..capacities.len() as u32;
        Self {
            shape: any_shape(rng, ranks.end.div_ceil(2)),
            class: pick(rng, &[100.0, 500.0, f64::INFINITY, f64::INFINITY]),
            excluded: ranks.clone().filter(|_| one_in(rng, 8)).collect(),
            down: ranks.filter(|_| one_in(rng, 12)).collect(),
            order: pick(rng, &[Order::LostWork, Order::LostWork, Order::Count, Order::Priority]),
            capacities,
            running,
            whole_nodes,
        }
    }

    fn whole_node(rng: &mut Rng) -> Self {
        let (node, widest) = (Amount::new(4, 0), pick(rng, &[2, 8, 64]));
        let (stride, ages) = (pick(rng, &[1, 1, 3]), pick(rng, &[1, 5, 1000]));
        let (mut running, mut nodes) = (Vec::new(), 0);
        for _ in 0..rng.usize(20..300) {
            let ranks = nodes..nodes + stride * rng.u32(1..=widest);
            nodes = ranks.end;
            running.push(Running {
                shares: ranks.map(|rank| NodeAmount { rank, amount: node }).collect(),
                class: 0.0,
                started: f64::from(rng.u32(..ages)),
                priority: 16,
                in_cleanup: false,
            });
        }
        Self {
            capacities: vec![node; nodes as usize],
            running,
            shape: Shape::Nodes { count: rng.u32(1..=nodes), each: node, exclusive: true },
            class: f64::INFINITY,
            excluded: Vec::new(),
            down: Vec::new(),
            whole_nodes: false,
            order: pick(rng, &[Order::LostWork, Order::LostWork, Order::Count]),
        }
    }

    /// The jobs that the engine ends, and each job's price. Only the prices are taken on trust.
    fn decide(&self) -> (Vec<usize>, Vec<f64>) {
        let nodes =
            self.capacities.iter().zip(0..).map(|(&amount, rank)| NodeAmount { rank, amount });
        let inventory = Inventory { nodes: nodes.collect(), ..Inventory::default() };
        let settings = Settings { kill_after: 0.0, order: self.order, ..Settings::default() };
        let mut rig = Rig::new(settings, inventory);
        rig.survey.scheduler.whole_nodes = self.whole_nodes;
        rig.survey.unusable = self.down.iter().copied().collect();
        let mut by_start: Vec<_> = self.running.iter().zip(0..).collect();
        by_start.sort_by(|a, b| a.0.started.total_cmp(&b.0.started));
        for &(job, id) in &by_start {
            rig.now = job.started;
            let facts = JobFacts::new(JobId(id), Request::new(self.shape));
            rig.start(JobFacts { class: job.class, ..facts }, job.priority, job.shares.clone());
        }
        rig.now = NOW;
        for (_, id) in by_start.into_iter().filter(|(job, _)| job.in_cleanup) {
            rig.enter(id, State::Cleanup { allocation: None });
        }
        let excluded = Constraint::Ranks(self.excluded.iter().copied().collect());
        let request =
            Request { constraint: Constraint::Not(excluded.into()), ..Request::new(self.shape) };
        let facts = JobFacts { class: self.class, ..JobFacts::new(JobId(WAITER), request) };
        rig.submit(facts, 16);

        // A paused engine learns the state of the nodes, and sets nothing aside.
        let Some(killbot_engine::Action::Survey(query)) = rig.engine.poll_action(NOW) else {
            panic!("no survey was asked for");
        };
        rig.engine.set_paused(NOW, true);
        rig.engine.handle_survey(NOW, query.ticket, Ok((rig.survey.clone(), Default::default())));
        rig.run_for(0.0);
        let prices = self.prices(&rig.engine.problem_for(NOW, JobId(WAITER)).unwrap());
        rig.engine.set_paused(NOW, false);
        rig.run_for(0.0);
        (rig.ended().into_iter().map(|id| id as usize).collect(), prices)
    }

    /// A job that the engine left out is free, so that brute force takes it if it is of use.
    /// Under `priority` it is left out for being too dear, which is checked on its own.
    fn prices(&self, problem: &Problem) -> Vec<f64> {
        let absent = if self.order == Order::Priority { f64::INFINITY } else { 0.0 };
        let mut prices = vec![absent; self.running.len()];
        problem.candidates.iter().for_each(|job| prices[job.id.0 as usize] = job.cost);
        prices
    }

    fn may_end(&self, job: usize) -> bool {
        let job = &self.running[job];
        !job.in_cleanup && job.class < self.class && job.started + job.class <= NOW
    }

    fn fits_without(&self, victims: &[usize]) -> bool {
        let mut nodes = placing::idle(&self.capacities);
        for (at, job) in self.running.iter().enumerate() {
            if !job.in_cleanup && !victims.contains(&at) {
                placing::occupy(&mut nodes, &job.shares);
            }
        }
        let usable =
            |node: &Node| !self.excluded.contains(&node.rank) && !self.down.contains(&node.rank);
        placing::place(self.shape, self.whole_nodes, nodes.into_iter().filter(usable)).is_some()
    }

    fn sets_that_work(&self) -> Vec<Vec<usize>> {
        let eligible: Vec<usize> =
            (0..self.running.len()).filter(|&job| self.may_end(job)).collect();
        let subset = |mask: u32| {
            let members = eligible.iter().enumerate().filter(|(bit, _)| mask >> bit & 1 == 1);
            members.map(|(_, &job)| job).collect::<Vec<_>>()
        };
        (0..1 << eligible.len()).map(subset).filter(|set| self.fits_without(set)).collect()
    }

    fn judge(&self, victims: &[usize], prices: &[f64]) -> Result<(), &'static str> {
        let require = |holds: bool, fault| if holds { Ok(()) } else { Err(fault) };
        require(victims.iter().all(|&job| self.may_end(job)), "a protected job was ended")?;
        let sets = self.sets_that_work();
        if sets.is_empty() {
            return require(victims.is_empty(), "jobs were ended though no set works");
        }
        require(self.fits_without(victims), "the job does not fit")?;
        let can_be_spared = |at| self.fits_without(&[&victims[..at], &victims[at + 1..]].concat());
        require(!(0..victims.len()).any(can_be_spared), "a victim could be spared")?;
        let cost = |set: &[usize]| set.iter().map(|&job| prices[job]).sum::<f64>();
        let top = |set: &[usize]| set.iter().map(|&job| self.running[job].priority).max();
        let beats = |set: &Vec<usize>| {
            cost(set) < cost(victims) * (1.0 - 1e-12)
                || (self.order == Order::Count && set.len() < victims.len())
                || (self.order == Order::Priority && top(set) < top(victims))
        };
        require(!sets.iter().any(beats), "there is a cheaper set")
    }
}

#[test]
fn small_clusters_get_the_answer_of_brute_force() {
    let (seeds, mut with_several_victims) = (seeds(10_000), 0);
    for seed in seeds.clone() {
        let case = Case::mixed(&mut Rng::with_seed(seed));
        let (victims, prices) = case.decide();
        assert_eq!(case.judge(&victims, &prices), Ok(()), "seed {seed}: {victims:?} of {case:?}");
        with_several_victims += usize::from(victims.len() > 1);
    }
    assert!(with_several_victims >= seeds.count() / 20, "the cases have become too easy");
}

#[test]
fn brute_force_refuses_each_kind_of_wrong_answer() {
    let node = Amount::new(4, 0);
    let job = |rank, class| Running {
        shares: vec![NodeAmount { rank, amount: node }],
        class,
        started: 0.0,
        priority: 16,
        in_cleanup: false,
    };
    let mut case = Case {
        capacities: vec![node; 3],
        running: vec![job(0, 0.0), job(1, 0.0), job(2, 2.0 * NOW)],
        shape: Shape::Slots { count: 1, each: node },
        class: f64::INFINITY,
        excluded: Vec::new(),
        down: Vec::new(),
        whole_nodes: false,
        order: Order::LostWork,
    };
    let prices = [1.0, 2.0, 0.5];
    assert_eq!(case.judge(&[0], &prices), Ok(()));
    assert_eq!(case.judge(&[2], &prices), Err("a protected job was ended"));
    assert_eq!(case.judge(&[], &prices), Err("the job does not fit"));
    assert_eq!(case.judge(&[0, 1], &prices), Err("a victim could be spared"));
    assert_eq!(case.judge(&[1], &prices), Err("there is a cheaper set"));
    case.down = vec![0, 1];
    assert_eq!(case.judge(&[0], &prices), Err("jobs were ended though no set works"));
}

#[test]
fn hundreds_of_whole_node_jobs_get_the_answer_of_a_knapsack_table() {
    for seed in seeds(300) {
        let case = Case::whole_node(&mut Rng::with_seed(seed));
        let (victims, prices) = case.decide();
        let need = case.shape.count() as usize;
        let mut least = vec![f64::INFINITY; need + 1];
        least[0] = 0.0;
        for (job, price) in case.running.iter().zip(&prices) {
            for nodes in (1..=need).rev() {
                least[nodes] =
                    least[nodes].min(least[nodes.saturating_sub(job.shares.len())] + price);
            }
        }
        let cost: f64 = victims.iter().map(|&job| prices[job]).sum();
        assert!(case.fits_without(&victims), "seed {seed}");
        assert!(
            (cost / least[need] - 1.0).abs() < 1e-9,
            "seed {seed}: {cost}, not {}",
            least[need]
        );
    }
}
