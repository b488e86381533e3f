//! Keeps the host and the device from using the same mapped bytes at once.
//!
//! Each range that the host has borrowed, and each that a submission touches, is listed here under one lock. A use
//! that conflicts with a listed one is refused. A submission is listed before it reaches the driver, and stays
//! listed until it has finished.

use std::sync::Arc;

use ash::vk;
use tickgraph_plan::{Access, Footprint};

use crate::{Device, DeviceError, Point};

/// Who uses which mapped bytes. Both lists keep their capacity, so a steady tick allocates nothing.
#[derive(Default)]
pub(super) struct MappedUsers {
    host: Vec<Access>,
    submissions: Vec<(Point, Arc<Footprint>)>,
}

/// The host's right to some mapped bytes, until it is dropped.
pub(crate) struct HostBorrow<'a> {
    device: &'a Device,
    access: Access,
}

impl Device {
    /// Gives the host `access`, unless it conflicts with another borrow or with unfinished work.
    pub(crate) fn borrow_mapped(&self, access: Access) -> Result<HostBorrow<'_>, DeviceError> {
        let mut users = self.mapped_users.lock();
        let by_host = users.host.iter().any(|other| other.conflicts_with(&access));
        let mut submissions = users.submissions.iter().filter(|(_, touched)| touched.conflicts_with_access(&access));
        if by_host || submissions.any(|(point, _)| !self.has_stopped(*point)) {
            return Err(if self.is_lost() { DeviceError::Lost } else { DeviceError::InUse });
        }
        users.host.push(access);
        Ok(HostBorrow { device: self, access })
    }

    /// Lists what the submission that ends at `point` touches, unless the host has borrowed some of it.
    pub(crate) fn list_submission(&self, point: Point, touched: &Arc<Footprint>) -> Result<(), DeviceError> {
        let mut users = self.mapped_users.lock();
        if users.host.iter().any(|borrowed| touched.conflicts_with_access(borrowed)) {
            return Err(DeviceError::InUse);
        }
        users.submissions.push((point, touched.clone()));
        Ok(())
    }

    /// Keeps only the submissions that are `unfinished`, and says whether there are any.
    pub(crate) fn retain_submissions(&self, unfinished: impl Fn(Point) -> bool) -> bool {
        let mut users = self.mapped_users.lock();
        users.submissions.retain(|(point, _)| unfinished(*point));
        !users.submissions.is_empty()
    }

    /// Asks the driver, because nobody updates the list after a loss or after a teardown that timed out.
    fn has_stopped(&self, point: Point) -> bool {
        matches!(self.sleep_until(point, 0), Ok(true) | Err(vk::Result::ERROR_DEVICE_LOST))
    }
}

impl Drop for HostBorrow<'_> {
    fn drop(&mut self) {
        let mut users = self.device.mapped_users.lock();
        if let Some(index) = users.host.iter().rposition(|access| *access == self.access) {
            users.host.swap_remove(index);
        }
    }
}
