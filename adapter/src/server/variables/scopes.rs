//! The scopes that show one lane.

use lanescope_engine::eval::{Format, Local, kernel_name};
use lanescope_engine::target::{Dim3, Placement, RegisterInfo};
use lanescope_engine::{DebugLevel, Error, FrameRef, Inspector, Language};

use super::{Item, Node, Result, Slot};

pub fn local_name(local: &Local) -> String {
    if local.shadowed { format!("{} (line {})", local.name, local.line) } else { local.name.clone() }
}

fn local_item(at: FrameRef, local: &Local, has_name: bool) -> Item {
    let expression = (has_name && !local.shadowed).then(|| local.name.clone());
    Item::value(local_name(local), Slot::own(at, local.values.lane(at.focus.lane), expression))
}

pub fn locals(inspector: Inspector, at: FrameRef, has_names: bool, show_shadowed: bool) -> Result<Vec<Item>> {
    let locals = inspector.locals(at)?;
    if locals.is_empty() && inspector.debug_level(at)? < DebugLevel::Full {
        return Ok(vec![Item::text(
            "(no variables)",
            "<this code was built without debug info for them; use -g, or -G with nvcc>",
            None,
        )]);
    }
    Ok(locals
        .iter()
        .filter(|local| show_shadowed || !local.shadowed)
        .map(|local| local_item(at, local, has_names))
        .collect())
}

pub fn work_item(inspector: Inspector, at: FrameRef) -> Result<Vec<Item>> {
    let wave = inspector.wave(at.focus.thread)?;
    let Placement { dispatch, group, .. } = wave.placement.as_ref().ok_or(Error::NotOnGpu)?;
    let item = wave.work_item(at.focus.lane);
    let ids =
        item.into_iter().flat_map(|item| [("global", item.global), ("local", item.local)]).chain([("group", *group)]);
    let mut rows = vec![("lane".to_owned(), at.focus.lane.to_string())];
    rows.extend(ids.clone().map(|(name, id)| (name.to_owned(), id.to_string())));
    if inspector.language(at)? == Language::Sycl && dispatch.dimensions > 1 {
        let in_source_order = |id: Dim3| {
            let parts: Vec<_> =
                id.to_array().iter().take(dispatch.dimensions.into()).rev().map(u64::to_string).collect();
            format!("{{{}}}", parts.join(", "))
        };
        rows.extend(ids.map(|(name, id)| (format!("{name} in SYCL order"), in_source_order(id))));
    }
    let devices = inspector.gpu().map(|gpu| gpu.devices()).unwrap_or_default();
    let device = devices.into_iter().find(|device| device.id == dispatch.device).map(|device| device.name);
    let size = |size: Dim3| dispatch.has_geometry().then(|| size.to_string());
    let facts = [
        ("global size", size(dispatch.global_size)),
        ("global offset", (dispatch.global_offset != Dim3::default()).then(|| dispatch.global_offset.to_string())),
        ("local size", size(dispatch.size_of_group(*group))),
        ("groups", size(dispatch.group_count())),
        ("active mask", Some(format!("{:#x} ({} of {} lanes)", wave.active.0, wave.active.count(), wave.width))),
        ("kernel", Some(kernel_name(&dispatch.kernel))),
        ("dispatch", dispatch.known_ordinal().map(|ordinal| ordinal.to_string())),
        ("device", device),
        ("hardware thread", inspector.gpu().and_then(|gpu| gpu.wave_slot(wave.id))),
    ];
    rows.extend(facts.into_iter().filter_map(|(name, text)| Some((name.to_owned(), text?))));
    Ok(rows.into_iter().map(|(name, text)| Item::text(name, text, None)).collect())
}

pub fn shared_memory(inspector: Inspector, at: FrameRef) -> Result<Vec<Item>> {
    let mut items: Vec<_> = inspector.shared_variables(at)?.iter().map(|local| local_item(at, local, false)).collect();
    items.extend(inspector.shared_segment(at).map(|bytes| Item::value("[raw]", Slot::own(at, bytes, None))));
    Ok(items)
}

pub fn register_groups(inspector: Inspector, at: FrameRef) -> Result<Vec<Item>> {
    let groups = inspector.registers(at)?.into_iter().filter(|group| !group.registers.is_empty());
    Ok(groups.map(|group| Item::text(group.name, "", Some(Node::RegisterGroup(at, group.registers.into())))).collect())
}

pub fn registers(inspector: Inspector, at: FrameRef, registers: &[RegisterInfo], format: Format) -> Result<Vec<Item>> {
    let view = inspector.view(at.focus.thread)?;
    let item = |info: &RegisterInfo| {
        let value = inspector.register(at, info, at.focus.lane)?;
        Ok(match info.per_lane && view.wave.width > 1 {
            true => Item::text(
                &info.name,
                value.summary(&view.reader(), format),
                Some(Node::RegisterLanes(at, info.clone())),
            ),
            false => Item::value(&info.name, Slot::own(at, value, None)),
        })
    };
    registers.iter().map(item).collect()
}
