//! Which request fails, and how.

use std::collections::VecDeque;

/// A way for one request to go wrong.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    /// Refused with "try again later".
    TemporaryFailure,
    /// A durable write takes effect, and is reported as ambiguous.
    AmbiguousApplied,
    /// A durable write is lost, and is reported as ambiguous.
    AmbiguousLost,
    /// The connection closes before the request takes effect.
    DropBefore,
    /// The connection closes after the request takes effect, without an answer.
    DropAfter,
    /// The request is ignored, and the connection stays open.
    NoAnswerLost,
    /// The request takes effect but is never answered, and the connection stays open.
    NoAnswerApplied,
}

impl Fault {
    /// Every fault.
    pub const ALL: [Self; 7] = [
        Self::TemporaryFailure,
        Self::AmbiguousApplied,
        Self::AmbiguousLost,
        Self::DropBefore,
        Self::DropAfter,
        Self::NoAnswerLost,
        Self::NoAnswerApplied,
    ];

    fn can_strike(self, access: Access) -> bool {
        access == Access::DurableWrite || !matches!(self, Self::AmbiguousApplied | Self::AmbiguousLost)
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Access {
    Read,
    Write,
    DurableWrite,
}

#[derive(Default)]
pub(super) struct Faults {
    pub scripted: VecDeque<Fault>,
    pub injected: usize,
    /// The id whose writes wait, and how many have.
    pub held: Option<String>,
    pub writes_held: usize,
    rates: Vec<(Fault, f64)>,
    state: u64,
}

impl Faults {
    pub fn set(&mut self, seed: u64, rates: &[(Fault, f64)]) {
        self.state = seed;
        self.rates = rates.to_vec();
    }

    pub fn draw(&mut self, access: Access) -> Option<Fault> {
        let scripted = self.scripted.pop_front_if(|fault| access != Access::Read && fault.can_strike(access));
        let fault = scripted.or_else(|| self.random().filter(|fault| fault.can_strike(access)))?;
        self.injected += 1;
        Some(fault)
    }

    fn random(&mut self) -> Option<Fault> {
        // SplitMix64, written out so that a seed means the same after any dependency update.
        self.state = self.state.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (self.state ^ (self.state >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ (mixed >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        let mut point = f64::from(((mixed ^ (mixed >> 31)) >> 32) as u32) / 2f64.powi(32);
        self.rates.iter().find_map(|&(fault, rate)| {
            point -= rate;
            (point < 0.0).then_some(fault)
        })
    }
}
