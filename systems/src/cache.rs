//! A cache that evicts what has gone unused for longest. Recordings, merged runs and shaders are kept in one each.
//!
//! A key may have several values. The cache never evicts by itself, since only its owner knows what is still needed.

use std::hash::Hash;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

pub(crate) struct Cache<K, V> {
    entries: FxHashMap<K, SmallVec<[Entry<V>; 1]>>,
    /// Counts the uses of all entries, so no two were last used at the same time.
    clock: u64,
    len: usize,
    weight: usize,
}

struct Entry<V> {
    value: V,
    weight: usize,
    used_at: u64,
}

impl<K, V> Default for Cache<K, V> {
    fn default() -> Self {
        Self { entries: FxHashMap::default(), clock: 0, len: 0, weight: 0 }
    }
}

impl<K: Eq + Hash, V> Cache<K, V> {
    pub fn len(&self) -> usize {
        self.len
    }

    /// The sum of the weights that its values were inserted with.
    pub fn weight(&self) -> usize {
        self.weight
    }

    /// The first value under `key` that `fits`. This counts as a use of it.
    pub fn find(&mut self, key: &K, fits: impl Fn(&V) -> bool) -> Option<&mut V> {
        let entry = self.entries.get_mut(key)?.iter_mut().find(|entry| fits(&entry.value))?;
        self.clock += 1;
        entry.used_at = self.clock;
        Some(&mut entry.value)
    }

    pub fn insert(&mut self, key: K, value: V, weight: usize) {
        self.clock += 1;
        self.len += 1;
        self.weight += weight;
        self.entries.entry(key).or_default().push(Entry { value, weight, used_at: self.clock });
    }

    pub fn retain(&mut self, keep: impl Fn(&V) -> bool) {
        self.retain_entries(|entry| keep(&entry.value));
    }

    /// Of the values that `may_go`, keeps the `kept` that were used last and evicts the rest.
    pub fn evict(&mut self, kept: usize, may_go: impl Fn(&V) -> bool) {
        let candidates = self.entries.values().flatten().filter(|entry| may_go(&entry.value));
        let mut times: Vec<_> = candidates.map(|entry| entry.used_at).collect();
        if times.len() > kept {
            let (_, &mut last_evicted, _) = times.select_nth_unstable_by(kept, |a, b| b.cmp(a));
            self.retain_entries(|entry| entry.used_at > last_evicted || !may_go(&entry.value));
        }
    }

    fn retain_entries(&mut self, keep: impl Fn(&Entry<V>) -> bool) {
        self.entries.retain(|_, entries| {
            entries.retain(|entry| keep(entry));
            !entries.is_empty()
        });
        self.len = self.entries.values().map(SmallVec::len).sum();
        self.weight = self.entries.values().flatten().map(|entry| entry.weight).sum();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn letters(text: &str) -> Cache<char, char> {
        let mut cache = Cache::default();
        for letter in text.chars() {
            cache.insert(letter.to_ascii_lowercase(), letter, 10);
        }
        cache
    }

    fn contents(cache: &Cache<char, char>) -> String {
        let mut values: Vec<_> = cache.entries.values().flatten().map(|entry| entry.value).collect();
        values.sort();
        values.into_iter().collect()
    }

    #[test]
    fn a_key_can_have_several_values() {
        let mut cache = letters("aAb");
        assert_eq!(cache.find(&'a', char::is_ascii_uppercase), Some(&mut 'A'));
        assert_eq!(cache.find(&'b', char::is_ascii_uppercase), None);
        cache.retain(char::is_ascii_lowercase);
        assert_eq!((contents(&cache), cache.len(), cache.weight()), ("ab".into(), 2, 20));
    }

    #[test]
    fn what_was_used_last_stays() {
        let mut cache = letters("abcde");
        cache.find(&'a', |_| true);
        cache.evict(2, |_| true);
        assert_eq!(contents(&cache), "ae");
    }

    #[test]
    fn what_may_not_go_stays_and_is_not_counted() {
        let mut cache = letters("AbcDe");
        cache.evict(3, char::is_ascii_lowercase);
        assert_eq!(cache.len(), 5);
        cache.evict(1, char::is_ascii_lowercase);
        assert_eq!(contents(&cache), "ADe");
    }
}
