//! Where each partition should be: on even shares, and as near as that allows to where it is.

use taproom_store::sharing::NodeId;

use super::balance::{FRESH, Item, balance};
use super::slots::{Map, Slot};

/// What it costs to put a partition on a node that is still copying it, and on one that has only a
/// closed folder of it. A finished copy costs 0, and a node that has nothing costs [`FRESH`].
const JOINING: i8 = 2;
const FOLDER: i8 = 3;

/// Sets the goal's owner and standby for every partition.
pub fn choose_nodes(map: &mut Map) {
    let nodes: Vec<_> = map.staying().collect();
    let owners = items(map, &nodes, |slot, node, cost| {
        Some(cost + i8::from(slot.standby == Some(node)))
    });
    let owners = balance(&owners, nodes.len());
    assign(map, &owners, |slot, bin| {
        slot.goal.owner = bin.map(|it| nodes[it]);
    });
    let standbys = items(map, &nodes, |slot, node, cost| {
        (slot.goal.owner != Some(node)).then_some(cost)
    });
    // A failed node's partitions should fall to all the others, not to one.
    let with_kin = |(items, owners): (Vec<Item>, &Vec<Option<usize>>)| {
        let kin = owners.iter().map(|owner| owner.unwrap_or_default());
        (items.into_iter().zip(kin))
            .map(|(item, kin)| Item { kin, ..item })
            .collect()
    };
    let standbys: Vec<_> = standbys.into_iter().zip(&owners).map(with_kin).collect();
    assign(map, &balance(&standbys, nodes.len()), |slot, bin| {
        slot.goal.standby = bin.map(|it| nodes[it]);
    });
}

/// `adjust` gets the cost of having a copy on a node, and gives the cost of the role there.
fn items(
    map: &Map,
    nodes: &[NodeId],
    adjust: impl Fn(&Slot, NodeId, i8) -> Option<i8>,
) -> Vec<Vec<Item>> {
    let item = |bucket: &str, index: usize, slot: &Slot| {
        let costs = nodes.iter().map(|&node| {
            let folders = map.members[&node].folders.get(bucket);
            let cost = match slot.has_copy_on(node) {
                true if slot.joining == Some(node) => JOINING,
                true => 0,
                false if folders.is_some_and(|bits| bits >> index & 1 == 1) => FOLDER,
                false => FRESH,
            };
            adjust(slot, node, cost)
        });
        let costs = costs.collect();
        Item { costs, kin: 0 }
    };
    let group = |(bucket, slots): (&String, &Vec<Slot>)| {
        let slots = slots.iter().enumerate();
        slots.map(|(index, it)| item(bucket, index, it)).collect()
    };
    map.buckets.iter().map(group).collect()
}

fn assign(map: &mut Map, bins: &[Vec<Option<usize>>], set: impl Fn(&mut Slot, Option<usize>)) {
    for (slot, &bin) in map
        .buckets
        .values_mut()
        .flatten()
        .zip(bins.iter().flatten())
    {
        set(slot, bin);
    }
}

/// Starts to use the databases that every member has been given, and sends partitions there.
pub fn adopt_databases(map: &mut Map) {
    let mut lists = map.members.values().map(|it| &it.databases[..]);
    let first = lists.next().unwrap_or_default();
    let common = lists.fold(first, |common, list| {
        &common[..common.iter().zip(list).take_while(|(a, b)| a == b).count()]
    });
    if common.len() <= map.databases.len() {
        return;
    }
    map.databases = common.to_vec();
    let count = map.databases.len();
    let item = |slot: &Slot| {
        let cost = |to| (to >= slot.goal.database).then_some(i8::from(to != slot.goal.database));
        let costs = (0..count).map(cost).collect();
        Item { costs, kin: 0 }
    };
    let groups = map.buckets.values().map(|it| it.iter().map(item).collect());
    let chosen = balance(&groups.collect::<Vec<_>>(), count);
    assign(map, &chosen, |slot, bin| {
        slot.goal.database = bin.unwrap_or(slot.goal.database);
    });
}

/// The databases for a new bucket's partitions: each in turn, starting with the emptiest.
pub fn databases_for(map: &Map, partitions: usize) -> Vec<usize> {
    let mut numbers: Vec<_> = (0..map.databases.len().max(1)).collect();
    numbers.sort_by_key(|&it| map.slots().filter(|slot| slot.goal.database == it).count());
    numbers.into_iter().cycle().take(partitions).collect()
}
