//! Shares groups of items among bins, evenly in each group and over all, and moves few.
//!
//! Each item starts where it is cheapest. Then one at a time goes from a fuller bin to an emptier.
//! Each move lowers a sum of squared loads, so this ends.

use std::cmp::Reverse;
use std::ops::Range;

/// The cost of a bin that has nothing of an item.
pub const FRESH: i8 = 4;

pub struct Item {
    /// What it costs to put it in each bin, or `None` if it may not go there.
    pub costs: Vec<Option<i8>>,
    /// A number below that of the bins. Items that share it are spread over the bins, other things
    /// being equal. For a standby, it is the bin of its owner.
    pub kin: usize,
}

impl Item {
    fn choices(&self) -> impl Iterator<Item = (usize, i8)> {
        (self.costs.iter().enumerate()).filter_map(|(bin, cost)| Some((bin, (*cost)?)))
    }
}

/// The bin of each item of each group. `None` for one that may go nowhere.
pub fn balance(groups: &[Vec<Item>], bins: usize) -> Vec<Vec<Option<usize>>> {
    let mut loads = Loads {
        groups,
        chosen: groups.iter().map(|it| vec![None; it.len()]).collect(),
        by_group: vec![vec![0; bins]; groups.len()],
        by_kin: vec![vec![0; bins]; bins.max(1)],
        totals: vec![0; bins],
    };
    loads.place(|cost| cost < FRESH);
    loads.place(|_| true);
    for group in 0..groups.len() {
        loads.level(&(group..group + 1), |in_group, _| in_group >= 2);
    }
    loads.level(&(0..groups.len()), |in_group, in_all| {
        in_group >= 1 && in_all >= 2
    });
    loads.chosen
}

struct Loads<'a> {
    groups: &'a [Vec<Item>],
    chosen: Vec<Vec<Option<usize>>>,
    by_group: Vec<Vec<i32>>,
    by_kin: Vec<Vec<i32>>,
    totals: Vec<i32>,
}

impl Loads<'_> {
    fn put(&mut self, group: usize, index: usize, bin: usize) {
        let kin = self.groups[group][index].kin;
        let left = self.chosen[group][index].replace(bin);
        for (bin, change) in left.map(|it| (it, -1)).into_iter().chain([(bin, 1)]) {
            self.by_group[group][bin] += change;
            self.by_kin[kin][bin] += change;
            self.totals[bin] += change;
        }
    }

    /// Puts each item that has no bin yet in its cheapest, if the cost is acceptable.
    fn place(&mut self, accepts: impl Fn(i8) -> bool) {
        for (group, items) in self.groups.iter().enumerate() {
            for (index, item) in items.iter().enumerate() {
                let choices = item.choices().filter(|&(_, cost)| accepts(cost));
                let best = choices.min_by_key(|&(bin, cost)| {
                    let (in_group, of_kin) = (&self.by_group[group], &self.by_kin[item.kin]);
                    (cost, in_group[bin], of_kin[bin], self.totals[bin])
                });
                if let (None, Some((bin, _))) = (self.chosen[group][index], best) {
                    self.put(group, index, bin);
                }
            }
        }
    }

    /// `is_worth` gets how much fuller a move's source is than its target, in the group and in all.
    fn level(&mut self, groups: &Range<usize>, is_worth: impl Fn(i32, i32) -> bool) {
        while let Some((group, index, bin)) = self.best_move(groups, &is_worth) {
            self.put(group, index, bin);
        }
    }

    fn best_move(
        &self,
        groups: &Range<usize>,
        is_worth: &impl Fn(i32, i32) -> bool,
    ) -> Option<(usize, usize, usize)> {
        let mut best = None;
        for group in groups.clone() {
            let placed = self.groups[group].iter().zip(&self.chosen[group]);
            for (index, (item, &from)) in placed.enumerate() {
                let Some(from) = from else { continue };
                for (to, cost) in item.choices() {
                    let gap = |loads: &[i32]| loads[from] - loads[to];
                    let (in_group, in_all) = (gap(&self.by_group[group]), gap(&self.totals));
                    if is_worth(in_group, in_all) {
                        let extra = cost - item.costs[from].unwrap_or(FRESH);
                        let of_kin = Reverse(gap(&self.by_kin[item.kin]));
                        let rank = (Reverse((in_group, in_all)), extra, of_kin);
                        let this = (rank, (group, index, to));
                        best = Some(best.map_or(this, |best| this.min(best)));
                    }
                }
            }
        }
        best.map(|(_, chosen)| chosen)
    }
}
