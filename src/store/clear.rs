//! Deletes a range of keys, for the trees that cannot simply be dropped.

use super::{Draft, KeyRange, Scan, TreeId};
use crate::error::Result;

impl Draft {
    pub async fn clear(&mut self, tree: TreeId, range: KeyRange) -> Result<()> {
        let mut scan = Scan::new(tree, range, false);
        while let Some(run) = scan.next(self).await? {
            for (key, _) in run.entries() {
                self.delete(tree, key).await?;
                self.pace(1).await?;
            }
        }
        Ok(())
    }
}
