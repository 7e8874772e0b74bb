package fusee.jvm.inspection;

import java.util.ArrayList;
import java.util.BitSet;
import java.util.List;

/**
 * The objects that a {@link HeapWalk} has recorded, in breadth-first order, each with its parent. It is
 * also the walk's queue and its exact visited set. References are only appended, and the hash table
 * holds indexes: random reference stores into a large array would lengthen the host's collections.
 */
final class WalkTree {
  static final int NONE = -1;
  /** An upper bound, which includes the hash table while it grows. */
  static final int BYTES_PER_NODE = 48;
  private static final int CHUNK_SIZE = 1 << 12;

  private record Chunk(Object[] objects, int[] parents, long[] routes, long[] weights) {
    Chunk() {
      this(new Object[CHUNK_SIZE], new int[CHUNK_SIZE], new long[CHUNK_SIZE], new long[CHUNK_SIZE]);
    }
  }

  private final List<Chunk> chunks = new ArrayList<>();
  private final BitSet expandable = new BitSet();
  /** Open addressing. An element is a node's index plus 1, or 0 if it is empty. */
  private int[] table = new int[CHUNK_SIZE];
  private int size;

  int size() {
    return size;
  }

  /** Appends a node and returns its index. Only an expandable node can be found by its object. */
  int add(Object object, int parent, long route, boolean isExpandable) {
    if (size % CHUNK_SIZE == 0) {
      chunks.add(new Chunk());
    }
    int node = size++;
    Chunk chunk = getChunk(node);
    chunk.objects[node % CHUNK_SIZE] = object;
    chunk.parents[node % CHUNK_SIZE] = parent;
    chunk.routes[node % CHUNK_SIZE] = route;
    if (size > table.length / 4 * 3) {
      table = new int[table.length * 2];
      expandable.stream().forEach(this::insert);
    }
    if (isExpandable) {
      expandable.set(node);
      insert(node);
    }
    return node;
  }

  /** Returns the expandable node of {@code object}, or {@link #NONE}. */
  int find(Object object) {
    return table[findBucket(object)] - 1;
  }

  boolean isExpandable(int node) {
    return expandable.get(node);
  }

  Object getObject(int node) {
    return getChunk(node).objects[node % CHUNK_SIZE];
  }

  int getParent(int node) {
    return getChunk(node).parents[node % CHUNK_SIZE];
  }

  long getRoute(int node) {
    return getChunk(node).routes[node % CHUNK_SIZE];
  }

  long getWeight(int node) {
    return getChunk(node).weights[node % CHUNK_SIZE];
  }

  void addWeight(int node, long weight) {
    getChunk(node).weights[node % CHUNK_SIZE] += weight;
  }

  /** Makes each node's weight that of its subtree. */
  void accumulateWeights() {
    for (int node = size - 1; node >= 0; node--) {
      if (getParent(node) != NONE) {
        addWeight(getParent(node), getWeight(node));
      }
    }
  }

  /** Returns the heaviest child of {@code parent}, or {@link #NONE}. The scan starts at index {@code from}. */
  int findHeaviestChild(int parent, int from) {
    int heaviest = NONE;
    // In breadth-first order, the parent indexes of the nodes that are not roots never decrease.
    for (int node = from; node < size && getParent(node) <= parent; node++) {
      if (getParent(node) == parent && (heaviest == NONE || getWeight(node) > getWeight(heaviest))) {
        heaviest = node;
      }
    }
    return heaviest;
  }

  private Chunk getChunk(int node) {
    return chunks.get(node / CHUNK_SIZE);
  }

  private void insert(int node) {
    table[findBucket(getObject(node))] = node + 1;
  }

  private int findBucket(Object object) {
    int mask = table.length - 1;
    int bucket = System.identityHashCode(object) & mask;
    while (table[bucket] != 0 && getObject(table[bucket] - 1) != object) {
      bucket = (bucket + 1) & mask;
    }
    return bucket;
  }
}
