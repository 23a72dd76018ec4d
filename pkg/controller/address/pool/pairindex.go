package pool

import (
	"cmp"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"
)

// pair is a label or a tag.
type pair struct{ key, value string }

// requirement is met by anything that has one of its pairs.
type requirement []pair

func equalities[Value ~string](wanted map[string]Value) (requirements []requirement) {
	for key, value := range wanted {
		requirements = append(requirements, requirement{{key, string(value)}})
	}
	return requirements
}

// pairIndex finds the selectors that may match a set of labels or tags.
type pairIndex struct {
	keys   []string
	byPair map[pair][]int
	// always are the selectors that require no particular pair.
	always []int
}

// newPairIndex files each selector under the one of its requirements that the fewest others share.
func newPairIndex(selectors map[int][]requirement) *pairIndex {
	uses := map[pair]int{}
	for _, requirements := range selectors {
		for _, p := range slices.Concat(requirements...) {
			uses[p]++
		}
	}
	shared := func(r requirement) (count int) {
		for _, p := range r {
			count += uses[p]
		}
		return count
	}
	index, keys := &pairIndex{byPair: map[pair][]int{}}, sets.New[string]()
	for id, requirements := range selectors {
		if len(requirements) == 0 {
			index.always = append(index.always, id)
			continue
		}
		for _, p := range slices.MinFunc(requirements, func(a, b requirement) int { return cmp.Compare(shared(a), shared(b)) }) {
			index.byPair[p] = append(index.byPair[p], id)
			keys.Insert(p.key)
		}
	}
	index.keys = keys.UnsortedList()
	return index
}

// candidates returns every selector that matches, and perhaps others, in a slice of the caller's own.
func (x *pairIndex) candidates(pairs map[string]string) []int {
	ids := slices.Clone(x.always)
	for _, key := range x.keys {
		if value, ok := pairs[key]; ok {
			ids = append(ids, x.byPair[pair{key, value}]...)
		}
	}
	return ids
}
