//! Shared virtual memory. Clients name nodes where the kernel names GPUs.

use std::ops::Range;

use super::prelude::*;
use crate::thunk::svm_attribute;
use crate::thunk::uapi::kfd::SvmAttribute;
use crate::thunk::uapi::kfd::svm::*;

const SINCE: u32 = 5;
/// The size field of the ioctl's number has room for no more.
const MOST_ATTRIBUTES: u32 = 2000;

fn is_location(kind: u32) -> bool {
    matches!(kind, ATTR_PREFERRED_LOC | ATTR_PREFETCH_LOC)
}

fn is_access(kind: u32) -> bool {
    matches!(kind, ATTR_ACCESS | ATTR_ACCESS_IN_PLACE | ATTR_NO_ACCESS)
}

/// Checks a call's arguments, and converts its attributes. The locations of a query are not read.
fn convert(
    session: &Session,
    pages: Range<usize>,
    attributes: InOutArray<HSA_SVM_ATTRIBUTE>,
    count: u32,
    is_query: bool,
) -> Result<Vec<SvmAttribute>> {
    let whole_pages = (pages.start | pages.end).is_multiple_of(page_size());
    ensure!(
        pages.start != 0 && !pages.is_empty() && whole_pages && count <= MOST_ATTRIBUTES,
        INVALID
    );
    // The kernel maps the range through the address space of each GPU that it concerns.
    session.driver.acquire_all()?;
    let convert = |&HSA_SVM_ATTRIBUTE {
                       r#type: kind,
                       value,
                   }| {
        let value = match kind {
            _ if is_access(kind) => session.gpu(value)?.gpu_id,
            _ if is_query || !is_location(kind) => value,
            ATTR_PREFERRED_LOC if value == INVALID_NODEID => LOCATION_UNDEFINED,
            _ if session.node(value)?.is_gpu() => session.gpu(value)?.gpu_id,
            _ => LOCATION_SYSMEM,
        };
        Ok(svm_attribute(kind, value))
    };
    attributes.to_vec()?.iter().map(convert).collect()
}

fn range(start: *mut c_void, size: u64) -> Range<usize> {
    start as usize..(start as usize).wrapping_add(size as usize)
}

fn xnack_mode(mode: i32) -> Result<i32> {
    let set = session()?.since(SINCE)?.driver.set_xnack_mode(mode);
    set.map_err(by_errno(&[(libc::EPERM, HSAKMT_STATUS_NOT_SUPPORTED)]))
}

thunk_entry_points!(
    /// The range is whole pages of the process.
    fn hsaKmtSVMSetAttr(
        start: *mut c_void,
        size: u64,
        count: u32,
        #[updates(count)] attributes: *mut HSA_SVM_ATTRIBUTE,
    ) -> Done {
        let session = session()?.since(SINCE)?;
        let converted = convert(session, range(start, size), attributes, count, false)?;
        // SAFETY: the client names only pages of its own.
        Ok(unsafe {
            session
                .driver
                .set_svm_attributes(range(start, size), &converted)
        }?)
    }

    /// Gives what holds for the whole range. The answer to `HSA_SVM_ATTR_ACCESS` replaces its type.
    fn hsaKmtSVMGetAttr(
        start: *mut c_void,
        size: u64,
        count: u32,
        #[updates(count)] attributes: *mut HSA_SVM_ATTRIBUTE,
    ) -> Done {
        let session = session()?.since(SINCE)?;
        let mut converted = convert(session, range(start, size), attributes, count, true)?;
        session
            .driver
            .get_svm_attributes(range(start, size), &mut converted)?;
        let answer = |SvmAttribute { kind, value }| {
            let value = match value {
                _ if !is_location(kind) && !is_access(kind) => value,
                LOCATION_SYSMEM => 0,
                LOCATION_UNDEFINED => INVALID_NODEID,
                gpu_id => session.node_of_gpu_id(gpu_id)?,
            };
            Ok(HSA_SVM_ATTRIBUTE {
                r#type: kind,
                value,
            })
        };
        Ok(attributes.put_all(
            &converted
                .into_iter()
                .map(answer)
                .collect::<Result<Vec<_>>>()?,
        )?)
    }

    /// Turns retryable page faults on or off, which the kernel allows only while there is no queue.
    fn hsaKmtSetXNACKMode(enable: i32) -> Done {
        xnack_mode(enable).map(drop)
    }

    fn hsaKmtGetXNACKMode(enabled: Out<i32>) -> Done {
        Ok(enabled.put(xnack_mode(-1)?)?)
    }
);
