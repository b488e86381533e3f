//! Scratch tensors and an image, which all sequences share. Values only pass through them within one
//! step, so the reference need not know what they hold.

use tickgraph::bevy_ecs::prelude::{Entity, World};
use tickgraph::{Algorithm, Memory, Op, Tensor, View};

use super::reference::Route;
use crate::support::glsl;

/// The elements of each.
pub const RELAY_LEN: usize = 512;
pub const RELAYS: usize = 6;
/// The other scratch tensors are never swapped, and so stay in the pool.
pub const SWAPPED: [usize; 2] = [3, 4];
const IMAGE: usize = 5;

/// Each is a tensor, and an algorithm that adds 1 to it.
#[derive(Default)]
pub struct Relays(Vec<[Entity; 2]>);

impl Relays {
    pub fn new(world: &mut World) -> Self {
        let relay = |index| {
            let (tensor, shader) = if index == IMAGE {
                let shader = "layout(binding = 0, r32ui) uniform uimage2D image;
                     void main() {
                         ivec2 at = ivec2(gl_GlobalInvocationID);
                         imageStore(image, at, imageLoad(image, at) + 1u);
                     }";
                (Tensor::zeros::<u32>([16, RELAY_LEN as u64 / 16]).image_2d(), shader)
            } else {
                let shader = "layout(local_size_x = 64) in;
                     layout(binding = 0) buffer Values { uint values[]; };
                     void main() { values[gl_GlobalInvocationID.x] += 1u; }";
                (Tensor::zeros::<u32>(RELAY_LEN as u64).with_memory(Memory::Scratch), shader)
            };
            let tensor = world.spawn(tensor.named(format!("relay {index}"))).id();
            [tensor, world.spawn(Algorithm::new(glsl(shader)).bind(tensor)).id()]
        };
        Self((0..RELAYS).map(relay).collect())
    }

    pub fn entities(&self) -> impl Iterator<Item = Entity> {
        self.0.iter().flatten().copied()
    }

    pub fn op(&self, from: View, to: View, route: &Route) -> Op {
        let [first, second] = route.relays.map(|index| self.0[index]);
        let part = |tensor| View::new(tensor, 0..route.len as u64);
        let add = |algorithm| route.adds.then(|| Op::dispatch(algorithm));
        let hand_over = if route.relays == SWAPPED {
            Op::swap(first[0], second[0])
        } else {
            Op::copy(part(first[0]), part(second[0]))
        };
        let (enter, leave) = (Op::copy(from, part(first[0])), Op::copy(part(second[0]), to));
        Op::repeat(1, [Some(enter), add(first[1]), Some(hand_over), add(second[1]), Some(leave)].into_iter().flatten())
    }
}
