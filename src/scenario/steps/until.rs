//! `until` on a group of steps. As in a loop on the device, the flag is read before each turn.

use tickgraph_shader::Scalar;

use super::{Mode, StepRunner};
use crate::scenario::format::{Part, Placed, ViewOrName};
use crate::scenario::problem::{At, Result, refuse};
use crate::scenario::values::Selection;

impl StepRunner<'_, '_> {
    /// Leaves the group whose turn is about to start, if its flag is set.
    pub(super) fn leave_group_if(&mut self, until: &Placed<ViewOrName>) -> Result<()> {
        let flag = self.select_flag(until).at(until.span())?;
        if self.mode == Mode::Run && self.fetch(&flag)?.iter().any(|&byte| byte != 0) {
            self.cursor.leave_group();
        }
        Ok(())
    }

    fn select_flag(&self, until: &Placed<ViewOrName>) -> Result<Selection> {
        let name = until.tensor_name();
        let view = &until.0;
        let flag = self.select(&name, &Part { offset: view.offset, len: view.len, ..Part::default() })?;
        let is_u32 = flag.dtype == Scalar::U32.into() || (view.reinterpret && flag.dtype.size() == 4);
        if !is_u32 || flag.region.len() != 1 {
            refuse!("`until` takes one u32, and this is {} × {} of `{name}`", flag.region.len(), flag.dtype);
        }
        Ok(flag)
    }
}
