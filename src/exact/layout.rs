//! Where each table of a circuit lies in the arena, and in what order the steps run.
//!
//! The reverse pass writes each derivative over its table, so it needs no room of its own.

use std::ops::Range;

use super::branches::Phases;
use super::circuit::Circuit;
use crate::runtime::memory::reserved;

/// In place of the slot of a factor that is read from the model each time a step needs it.
pub(super) const TRANSIENT: usize = usize::MAX;
/// Tables up to this size are too small to be worth reloading or reusing, unless memory is tight.
const TINY: usize = 16;
/// Factors that total at most this many entries all stay in the arena.
const FEW_ENTRIES: usize = 1 << 17;

pub(super) enum Schedule {
    InOrder,
    Branches(Phases),
    /// Slots from `shared_from` on are used again by each run of steps, so the reverse pass
    /// computes them a second time.
    Segments {
        segments: Vec<Range<usize>>,
        shared_from: usize,
    },
}

pub(super) struct Layout {
    /// The offset of each table. Node tables lie end to end from 0.
    pub slots: Vec<usize>,
    pub node_entries: usize,
    pub len: usize,
    /// The most entries that a step needs outside the arena.
    scratch: usize,
    pub schedule: Schedule,
}

/// Starts larger tables on a cache line.
fn padded(len: usize) -> usize {
    if len > 4 * TINY { len.next_multiple_of(8) } else { len }
}

impl Layout {
    /// Places the node tables, and the factors that stay in the arena.
    fn of_leaves(circuit: &Circuit, tight: bool) -> Self {
        let (nodes, factors) = circuit.leaf_lens.split_at(circuit.variables);
        let total = |lens: &[u32]| lens.iter().map(|&len| len as usize).sum::<usize>();
        let most = if tight {
            1
        } else if total(factors) <= FEW_ENTRIES {
            FEW_ENTRIES
        } else {
            TINY
        };
        let (mut slots, mut len) = (reserved(circuit.leaves() + circuit.steps.len()), 0);
        let mut is_root = vec![false; circuit.leaves()];
        circuit
            .roots
            .iter()
            .filter(|&&root| (root as usize) < circuit.leaves())
            .for_each(|&root| is_root[root as usize] = true);
        for (table, &entries) in circuit.leaf_lens.iter().enumerate() {
            let stays = table < nodes.len() || entries as usize <= most || is_root[table];
            slots.push(if stays { len } else { TRANSIENT });
            len += if stays { entries as usize } else { 0 };
        }
        // Two transient factors, one of them in up to three forms, and the copy of an input.
        let transient =
            factors.iter().map(|&len| len as usize).filter(|&len| len > most).max().unwrap_or(0);
        let copy =
            circuit.shapes.iter().map(|shape| shape.lens[0].min(shape.lens[1])).max().unwrap_or(0);
        Layout {
            slots,
            node_entries: total(nodes),
            len,
            scratch: 5 * transient + copy,
            schedule: Schedule::InOrder,
        }
    }

    fn append(&mut self, len: usize) -> usize {
        let slot = if len > 4 * TINY { self.len.next_multiple_of(8) } else { self.len };
        self.len = slot.saturating_add(padded(len)).min(usize::MAX / 64);
        slot
    }

    /// All the entries that a run holds at once, its copy of the node tables included.
    pub fn entries(&self, threads: usize) -> usize {
        let at_once = if matches!(self.schedule, Schedule::Branches(_)) { threads } else { 1 };
        self.len + 2 * self.node_entries + self.scratch.saturating_mul(at_once).min(usize::MAX / 64)
    }

    /// Keeps every table, for a reverse pass.
    pub fn stored(circuit: &Circuit, phases: Option<Phases>, tight: bool) -> Self {
        let mut layout = Layout::of_leaves(circuit, tight);
        for step in 0..circuit.steps.len() {
            let slot = layout.append(circuit.shape(step).lens[2]);
            layout.slots.push(slot);
        }
        layout.schedule = phases.map_or(Schedule::InOrder, Schedule::Branches);
        layout
    }

    /// Reuses the room of a table once it is used, for a forward pass alone.
    pub fn streamed(circuit: &Circuit, phases: Option<Phases>, tight: bool) -> Self {
        let mut layout = Layout::of_leaves(circuit, tight);
        layout.slots.resize(circuit.leaves() + circuit.steps.len(), 0);
        let least = if tight { 0 } else { TINY };
        match &phases {
            None => layout.stream(circuit, 0..circuit.steps.len(), least),
            Some(phases) => {
                for branch in phases.iter().flatten() {
                    layout.stream(circuit, branch.iter().map(|&step| step as usize), least);
                }
            }
        }
        layout.schedule = phases.map_or(Schedule::InOrder, Schedule::Branches);
        layout
    }

    /// Places the results of one branch in a region of its own, each in the first gap that fits.
    fn stream(&mut self, circuit: &Circuit, steps: impl Iterator<Item = usize>, least: usize) {
        const MOST_GAPS: usize = 64;
        let (region, mut gaps) = (self.len, Vec::<Range<usize>>::new());
        for step in steps {
            let len = circuit.shape(step).lens[2];
            let fits = |gap: &Range<usize>| {
                len > least && (gap.len() >= padded(len) || gap.end == self.len)
            };
            self.slots[circuit.leaves() + step] = match gaps.iter().position(fits) {
                None => self.append(len),
                Some(at) => {
                    let slot = gaps[at].start;
                    gaps[at].start += padded(len);
                    self.len = self.len.max(gaps[at].start);
                    gaps.retain(|gap| !gap.is_empty());
                    slot
                }
            };
            for (table, len) in circuit.steps[step].inputs.into_iter().zip(circuit.shape(step).lens)
            {
                if len <= least
                    || (table as usize) < circuit.leaves()
                    || self.slots[table as usize] < region
                {
                    continue;
                }
                let slot = self.slots[table as usize];
                gaps.insert(gaps.partition_point(|gap| gap.start < slot), slot..slot + padded(len));
                gaps.dedup_by(|next, gap| {
                    (next.start == gap.end).then(|| gap.end = next.end).is_some()
                });
                if gaps.len() > MOST_GAPS {
                    gaps.remove((0..gaps.len()).min_by_key(|&at| gaps[at].len()).unwrap_or(0));
                }
            }
        }
    }

    /// Cuts the steps into runs whose results total at most `budget` entries, and keeps only the
    /// tables that pass from one run to another.
    pub fn segmented(circuit: &Circuit, budget: usize) -> Self {
        let count = circuit.steps.len();
        let len = |step: usize| circuit.shape(step).lens[2];
        // The step that uses each result, and the entries that wait before each step.
        let (mut user, mut waiting) = (vec![usize::MAX; count], vec![0usize; count + 1]);
        for step in 0..count {
            circuit.children(step).for_each(|child| user[child] = step);
            waiting[step + 1] =
                waiting[step] + len(step) - circuit.children(step).map(len).sum::<usize>();
        }
        let (mut segments, mut end) = (Vec::new(), count);
        while end > 0 {
            // Of the cuts that use at least half of the budget, the one that least passes through.
            let (mut start, mut inside, mut cut) = (end - 1, 0, end - 1);
            while start > 0 {
                inside += if user[start - 1] < end { len(start - 1) } else { 0 };
                if inside > budget {
                    break;
                }
                start -= 1;
                if inside <= budget / 2 || start == 0 || waiting[start] <= waiting[cut] {
                    cut = start;
                }
            }
            segments.push(cut..end);
            end = cut;
        }
        segments.reverse();

        let mut layout = Layout::of_leaves(circuit, true);
        layout.slots.resize(circuit.leaves() + count, 0);
        let place = |layout: &mut Layout, segment: &Range<usize>, passing: bool| {
            for step in segment.clone().filter(|&step| (user[step] >= segment.end) == passing) {
                layout.slots[circuit.leaves() + step] = layout.append(len(step));
            }
        };
        segments.iter().for_each(|segment| place(&mut layout, segment, true));
        let (shared_from, mut peak) = (layout.len, layout.len);
        for segment in &segments {
            layout.len = shared_from;
            place(&mut layout, segment, false);
            peak = peak.max(layout.len);
        }
        Layout { len: peak, schedule: Schedule::Segments { segments, shared_from }, ..layout }
    }
}
