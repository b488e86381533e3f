//! The subgroup sizes that a pipeline can require.

use crate::limits::SubgroupSizes;
use crate::{Device, DeviceError};

impl Device {
    /// Whether a pipeline can be told its subgroup size.
    pub(crate) fn sets_subgroup_size(&self) -> bool {
        self.info().subgroup_sizes.is_for_compute && self.info().supports("subgroupSizeControl")
    }

    /// Fails unless a pipeline can have subgroups of `size`. Gives the most invocations that its workgroups may have.
    pub fn check_subgroup_size(&self, size: u32) -> Result<u64, DeviceError> {
        let info = self.info();
        let SubgroupSizes { least, most, most_in_workgroup, .. } = info.subgroup_sizes;
        let instead = match (self.sets_subgroup_size(), least == most) {
            (true, _) if size.is_power_of_two() && (least..=most).contains(&size) => {
                return Ok(u64::from(size) * u64::from(most_in_workgroup));
            }
            // A device with only one size need not be told.
            (false, true) if size == info.subgroup_size => return Ok(u64::MAX),
            (_, true) => format!("its subgroups have {}", info.subgroup_size),
            (true, false) => format!("its subgroups have {least} to {most}"),
            (false, false) => "that takes subgroupSizeControl for compute shaders".to_owned(),
        };
        Err(info.lacks(format!("a subgroup size of {size} ({instead})")))
    }
}
