// SPDX-License-Identifier: LGPL-3.0-only

//! An account of cores and GPUs for each node.

use crate::model::resources::{Amount, NodeAmount};

#[derive(Clone, Debug, Default)]
pub struct Ledger {
    /// By rank.
    amounts: Vec<Amount>,
    cores: u64,
}

impl Ledger {
    #[inline]
    pub fn on(&self, rank: usize) -> Amount {
        self.amounts.get(rank).copied().unwrap_or_default()
    }

    /// On all nodes together.
    pub fn cores(&self) -> u64 {
        self.cores
    }

    pub fn add(&mut self, shares: &[NodeAmount]) {
        for share in shares {
            let rank = share.rank as usize;
            if rank >= self.amounts.len() {
                self.amounts.resize(rank + 1, Amount::ZERO);
            }
            self.amounts[rank] += share.amount;
            self.cores += u64::from(share.amount.cores);
        }
    }

    /// # Panics
    ///
    /// If the shares were never added. No decision could be trusted after that.
    pub fn subtract(&mut self, shares: &[NodeAmount]) {
        for &NodeAmount { rank, amount } in shares {
            let entered = self.on(rank as usize);
            assert!(entered.covers(amount), "ledger: rank {rank} has {entered:?}, not {amount:?}");
            self.amounts[rank as usize] -= amount;
            self.cores -= u64::from(amount.cores);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::state::fixtures::{NODE, shares};

    #[test]
    fn what_is_added_can_be_subtracted() {
        let mut ledger = Ledger::default();
        ledger.add(&shares(2..4));
        ledger.subtract(&shares(3..4));
        assert_eq!([2, 3, 9].map(|rank| ledger.on(rank)), [NODE, Amount::ZERO, Amount::ZERO]);
    }

    #[test]
    #[should_panic(expected = "ledger: rank 0")]
    fn subtracting_twice_is_caught() {
        let mut ledger = Ledger::default();
        ledger.add(&shares(0..1));
        ledger.subtract(&shares(0..1));
        ledger.subtract(&shares(0..1));
    }
}
