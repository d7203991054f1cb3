//! The types that say when a row expires, and the clock that they are held against.

use std::sync::Arc;
use std::time::SystemTime;

/// The type of a field marked `expires`: a point in time, or an `Option` of one.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot say when a row expires",
    label = "not a point in time",
    note = "use `SystemTime`, a UTC time of `chrono`, `time` or `jiff`, or an `Option` of one"
)]
pub trait Deadline {
    /// `None` stands for never.
    #[doc(hidden)]
    fn deadline(&self) -> Option<SystemTime>;
}

#[diagnostic::do_not_recommend]
impl<T: Deadline> Deadline for Option<T> {
    #[inline]
    fn deadline(&self) -> Option<SystemTime> {
        self.as_ref()?.deadline()
    }
}

macro_rules! deadline {
    ($ty:ty) => {
        #[diagnostic::do_not_recommend]
        impl Deadline for $ty {
            #[inline]
            fn deadline(&self) -> Option<SystemTime> {
                Some(SystemTime::from(*self))
            }
        }
    };
}

deadline!(SystemTime);
#[cfg(feature = "chrono")]
deadline!(chrono::DateTime<chrono::Utc>);
#[cfg(feature = "time")]
deadline!(time::UtcDateTime);
#[cfg(feature = "time")]
deadline!(time::OffsetDateTime);

#[cfg(feature = "jiff")]
#[diagnostic::do_not_recommend]
impl Deadline for jiff::Timestamp {
    fn deadline(&self) -> Option<SystemTime> {
        // A time that the system cannot hold is long past, or never comes.
        let long_past = (*self < Self::UNIX_EPOCH).then_some(SystemTime::UNIX_EPOCH);
        SystemTime::try_from(*self).ok().or(long_past)
    }
}

/// The system's clock, or the one that the options name.
#[derive(Clone, Default)]
pub(crate) struct Clock(pub Option<Arc<dyn Fn() -> SystemTime + Send + Sync>>);

impl Clock {
    pub(crate) fn now(&self) -> SystemTime {
        self.0.as_ref().map_or_else(SystemTime::now, |now| now())
    }
}

#[inline]
pub(crate) fn has_passed(deadline: Option<SystemTime>, now: SystemTime) -> bool {
    deadline.is_some_and(|deadline| deadline <= now)
}
