//! The rules of fusion: whether a group can take on another stage, and of which kind it then is.
//!
//! A summary has what those rules need of a group, in a size that does not grow with the rounds of a loop.

use smallvec::SmallVec;

use super::apart::Unfused;
use super::cost::{self, BARRIER, BUSY_INVOCATIONS, MOST_TURNS, WIDEST};
use super::stage::{Bound, DescriptorKind, Part, Role, Stage};
use super::{FusionKind, FusionLimits};

/// More descriptors than this cannot be pushed.
const MOST_SLOTS: u64 = 32;
/// For the table of a group's constants, and the counter of its workgroups.
const OWN_SLOTS: u64 = 2;
/// Beyond this, counting the workgroups that have finished costs more than a barrier, unless tiles make them few.
const MOST_COUNTED_INVOCATIONS: u64 = 1 << 16;
/// The local size of a reduction, and the most elements of its tile.
pub(super) const REDUCTION_LOCAL_SIZE: u64 = 256;
const LARGEST_TILE: u64 = 8192;

#[derive(Clone, Copy)]
struct Touch {
    bound: Bound,
    part: Part,
}

#[derive(Clone)]
pub(super) struct Summary {
    pub kind: FusionKind,
    /// Each distinct way in which it binds something.
    touches: SmallVec<[Touch; 2]>,
    /// What it would touch in one workgroup since the last barrier, and how much longer that would take there.
    phase: SmallVec<[Touch; 2]>,
    phase_cost: u64,
    /// The local size that a cooperative stage needs.
    local_size: Option<u64>,
    tile: Option<u32>,
    has_reduction: bool,
    most_invocations: u64,
    /// Of one invocation in the stages that work on elements, and with all the turns that it may take.
    instructions: u64,
    serial_instructions: u64,
    work: u64,
}

impl Touch {
    fn conflicts_with(&self, later: &Self) -> bool {
        let touches = |bound: &Bound| bound.reads || bound.access.write;
        touches(&self.bound) && touches(&later.bound) && self.bound.access.conflicts_with(&later.bound.access)
    }

    /// Whether many workgroups keep a conflict with `later` in order.
    fn orders_across_workgroups(&self, later: &Self) -> bool {
        match (self.part, later.part) {
            (_, Part::Last) => true,
            (Part::Elements, _) => self.bound.has_same_owners(&later.bound),
            _ => false,
        }
    }

    fn is_like(&self, other: &Self) -> bool {
        let way =
            |Self { bound, part }: &Self| (bound.access.write, bound.reads, bound.owned, bound.loads_one_number, *part);
        self.bound.is_same_slot(&other.bound) && way(self) == way(other)
    }
}

impl Summary {
    pub fn of(stage: &Stage) -> Self {
        let part = stage.part();
        let touches: SmallVec<_> = stage.bindings.iter().map(|&bound| Touch { bound, part }).collect();
        let turns = stage.invocations().min(LARGEST_TILE).div_ceil(stage.all_local().clamp(32, REDUCTION_LOCAL_SIZE));
        Self {
            kind: if stage.is_reduction() { FusionKind::Reduction } else { FusionKind::OwnElement },
            phase: touches.clone(),
            touches,
            phase_cost: cost::in_one_workgroup(stage),
            local_size: (stage.role == Role::Cooperative).then(|| stage.all_local()),
            tile: if let (Role::Reduction { tile }, Part::Tile) = (stage.role, part) { Some(tile) } else { None },
            has_reduction: stage.is_reduction(),
            most_invocations: stage.invocations(),
            instructions: if stage.is_reduction() { 0 } else { stage.instructions },
            serial_instructions: stage.instructions.saturating_mul(turns),
            work: stage.instructions.saturating_mul(stage.invocations()),
        }
    }

    /// The group that also has the stages of `other`, whose conflicts with its own are left to the caller.
    pub fn beside(mut self, other: &Self) -> Result<Self, Unfused> {
        if let (Some(own), Some(others)) = (self.local_size, other.local_size)
            && own != others
        {
            return Err(Unfused::LocalSizes(own, others));
        }
        if self.tile.zip(other.tile).is_some_and(|(own, others)| own != others) {
            return Err(Unfused::Tiles);
        }
        if other.kind == FusionKind::OneWorkgroup || self.kind == FusionKind::OwnElement {
            self.kind = other.kind;
        }
        add_new(&mut self.touches, &other.touches);
        add_new(&mut self.phase, &other.phase);
        self.phase_cost = self.phase_cost.saturating_add(other.phase_cost);
        self.local_size = self.local_size.or(other.local_size);
        self.tile = self.tile.or(other.tile);
        self.has_reduction |= other.has_reduction;
        self.most_invocations = self.most_invocations.max(other.most_invocations);
        self.instructions = self.instructions.saturating_add(other.instructions);
        self.serial_instructions = self.serial_instructions.saturating_add(other.serial_instructions);
        self.work = self.work.saturating_add(other.work);
        Ok(self)
    }

    /// The group with `stage` behind its own stages, with some of which that conflicts.
    pub fn followed_by(&self, stage: &Stage, limits: &FusionLimits) -> Result<Self, Unfused> {
        let later = Self::of(stage);
        let is_uniform = |touch: &Touch| touch.bound.kind == DescriptorKind::Uniform;
        if let Some((_, touch)) = conflicts(&self.touches, &later.touches).find(|(a, b)| is_uniform(a) || is_uniform(b))
        {
            return Err(Unfused::Uniform(touch.bound.access.resource));
        }
        let mut joined = self.clone().beside(&later)?;
        joined.check_limits(limits)?;

        let unordered = conflicts(&self.touches, &later.touches).find(|(a, b)| !a.orders_across_workgroups(b));
        let can_spread = unordered.is_none() && self.kind != FusionKind::OneWorkgroup;
        // One workgroup finishes a small reduction sooner than the last of several does.
        if can_spread && stage.part() != Part::Last {
            return joined.check_spread(limits).map(|()| joined);
        }

        let needs_barrier = |(a, b): (&Touch, &Touch)| a.part != Part::Elements || !a.bound.has_same_owners(&b.bound);
        let starts_phase = stage.is_reduction() || conflicts(&self.phase, &later.phase).any(needs_barrier);
        let cost = if starts_phase { self.phase_cost.max(later.phase_cost) } else { joined.phase_cost };
        let most = MOST_TURNS * joined.local_size.unwrap_or(limits.local_size.min(WIDEST));
        if joined.most_invocations <= most && cost <= BARRIER {
            if starts_phase {
                joined.phase = later.phase;
                joined.phase_cost = later.phase_cost;
            }
            return Ok(Self { kind: FusionKind::OneWorkgroup, ..joined });
        }
        if can_spread {
            return joined.check_spread(limits).map(|()| joined);
        }
        let Some((earlier, touch)) = unordered else { return Err(Unfused::Costly("one workgroup")) };
        let resource = touch.bound.access.resource;
        Err(match earlier.part {
            _ if joined.most_invocations <= most => Unfused::Heavy(resource),
            Part::Elements => Unfused::Large(resource, joined.most_invocations, most),
            _ => Unfused::AfterReduction(resource, joined.most_invocations, most),
        })
    }

    /// The group in which every workgroup first runs `stage`, the last pass of a reduction, if that is possible and pays.
    pub fn preceded_by(self, stage: &Stage, limits: &FusionLimits) -> Option<Self> {
        let first = Self::of(stage);
        let result = stage.bindings.iter().find(|bound| bound.access.write)?;
        let reads_result =
            |(_, later): (&Touch, &Touch)| later.bound.loads_one_number && later.bound.is_same_slot(result);
        let is_possible = self.kind != FusionKind::OneWorkgroup
            && stage.gate.is_none()
            && conflicts(&first.touches, &first.touches).all(|(a, b)| !a.bound.reads && !b.bound.reads)
            && conflicts(&first.touches, &self.touches).all(reads_result);
        // Heavy work would lose more by its turns, and by workgroups of another size, than the reduction saves.
        let pays = matches!(stage.role, Role::Reduction { tile } if u64::from(tile) <= WIDEST)
            && self.most_invocations <= MOST_TURNS * BUSY_INVOCATIONS
            && cost::executing(self.instructions, WIDEST) <= BARRIER;
        let joined = self.beside(&first).ok().filter(|_| is_possible && pays)?;
        joined.check_limits(limits).ok().map(|()| joined)
    }

    /// A group that fails this fails it with more stages too.
    pub fn check_limits(&self, limits: &FusionLimits) -> Result<(), Unfused> {
        if let Some(size) = self.local_size.filter(|&size| self.has_reduction && size < REDUCTION_LOCAL_SIZE) {
            return Err(Unfused::LocalSizes(size, REDUCTION_LOCAL_SIZE));
        }
        if self.local_size.is_some_and(|size| size > limits.local_size) {
            return Err(Unfused::Limit("invocations along x", limits.local_size));
        }
        if self.work > limits.work || self.serial_instructions > limits.instructions {
            return Err(Unfused::Long);
        }

        let mut counts = [OWN_SLOTS, 0, 0];
        for (position, Touch { bound, .. }) in self.touches.iter().enumerate() {
            let is_new = !self.touches[..position].iter().any(|earlier| earlier.bound.is_same_slot(bound));
            counts[bound.kind as usize] += u64::from(is_new);
        }
        let [storage, uniform, images, all] = limits.descriptors;
        let needs = [
            ("storage buffers", counts[0], storage),
            ("uniform blocks", counts[1], uniform),
            ("images", counts[2], images),
            ("buffers and images", counts.iter().sum(), all.min(MOST_SLOTS)),
        ];
        match needs.into_iter().find(|(_, needed, most)| needed > most) {
            Some((what, _, most)) => Err(Unfused::Limit(what, most)),
            None => Ok(()),
        }
    }

    /// Checks a group of many workgroups.
    fn check_spread(&self, limits: &FusionLimits) -> Result<(), Unfused> {
        let Some(tile) = self.tile.map(u64::from) else {
            let counts_too_many = self.has_reduction && self.most_invocations > MOST_COUNTED_INVOCATIONS;
            return if counts_too_many { Err(Unfused::Costly("counting workgroups")) } else { Ok(()) };
        };
        if let Some(size) = self.local_size.filter(|&size| !tile.is_multiple_of(size)) {
            return Err(Unfused::LocalSizes(size, REDUCTION_LOCAL_SIZE));
        }
        if self.most_invocations < BUSY_INVOCATIONS && cost::executing(self.instructions, tile) > BARRIER {
            return Err(Unfused::Tiles);
        }
        if self.most_invocations.div_ceil(tile) > limits.workgroups.into() {
            return Err(Unfused::Limit("workgroups", limits.workgroups.into()));
        }
        Ok(())
    }
}

fn conflicts<'a>(earlier: &'a [Touch], later: &'a [Touch]) -> impl Iterator<Item = (&'a Touch, &'a Touch)> {
    later.iter().flat_map(move |b| earlier.iter().filter(|a| a.conflicts_with(b)).map(move |a| (a, b)))
}

fn add_new(known: &mut SmallVec<[Touch; 2]>, touches: &[Touch]) {
    for touch in touches {
        if !known.iter().any(|other| other.is_like(touch)) {
            known.push(*touch);
        }
    }
}
