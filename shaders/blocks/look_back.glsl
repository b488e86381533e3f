// How a tile learns the sum of the tiles before it, within one dispatch.
//
// Each tile publishes its own sum, and later the sum of all up to its end. A later tile adds these up backwards. Vulkan
// does not promise that an earlier workgroup runs at all meanwhile, so after PATIENCE tries a tile works out the missing
// sum itself. A status is one word with its value, so it needs no ordering against any other memory.
#extension GL_KHR_memory_scope_semantics : require

// A status only rises. A tile that publishes the sum of another must not undo that one's whole sum.
#define UNKNOWN 0u
#define OWN_SUM 1u
#define WHOLE_SUM 2u

// Tests keep some tiles from publishing, so that the others must work their sums out.
#define IS_STALLED(tile) (STALLS_TILES != 0 && (tile) % 2 == 1)

#define LOAD_STATUS(status) atomicLoad(status, gl_ScopeDevice, gl_StorageSemanticsNone, gl_SemanticsRelaxed)
#define STORE_STATUS(status, word) atomicStore(status, word, gl_ScopeDevice, gl_StorageSemanticsNone, gl_SemanticsRelaxed)
#define RAISE_STATUS(status, word) atomicMax(status, word)
