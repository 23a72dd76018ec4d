package simulator

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"regexp"
	"slices"
	"strings"
	"time"
)

// Record is a record set. Its name is lower-case, with a final dot and no escapes.
type Record struct {
	Name, Type string
	TTL        int64
	Values     []string
	// Alias and AliasZone are Route 53's alias target.
	Alias, AliasZone string
	// SetID makes it one of several weighted sets.
	SetID string
}

// RecordChange is one batch that was applied through the API.
type RecordChange struct {
	At             time.Time
	Actor, Zone    string
	Removed, Added []Record
}

type zone struct {
	id, name string
	private  bool
	// project is empty for Project.
	project string
	byName  map[string][]Record
	// sorted is nil after a change.
	sorted []Record
	// protected names are refused in every change.
	protected []string
	busyUntil time.Time
}

// Why a batch is refused. Each API has its own words for these.
var (
	errAbsent   = errors.New("it was not found")
	errMismatch = errors.New("the values provided do not match the current values")
	errExists   = errors.New("it already exists")
	errInvalid  = errors.New("it is not permitted")
	errQuota    = errors.New("a limit is exceeded")
)

// AddZone makes a zone, and returns its ID.
func (c *Cloud) AddZone(name string, private bool) string {
	c.mu.Lock()
	defer c.mu.Unlock()
	z := &zone{id: c.dialect.zoneID(c.nextSerial()), name: name + ".", private: private}
	z.byName = map[string][]Record{z.name: {
		{Name: z.name, Type: "NS", TTL: 21600, Values: []string{"ns.example.net."}},
		{Name: z.name, Type: "SOA", TTL: 900, Values: []string{"ns.example.net. hostmaster.example.net. 1 7200 900 1209600 300"}},
	}}
	c.zones[z.id] = z
	return z.id
}

// MoveZone puts a Cloud DNS zone into another project.
func (c *Cloud) MoveZone(zoneID, project string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.zones[zoneID].project = project
}

// Records returns a zone's sets in the order of a listing.
func (c *Cloud) Records(zoneID string) []Record {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Clone(c.zones[zoneID].list())
}

// SetRecord stores a set as a person in the console could. One with no values and no alias is deleted.
func (c *Cloud) SetRecord(zoneID string, record Record) {
	c.mu.Lock()
	defer c.mu.Unlock()
	z := c.zones[zoneID]
	z.sorted, z.byName[record.Name] = nil, slices.DeleteFunc(slices.Clone(z.byName[record.Name]), record.sameKey)
	if len(record.Values) > 0 || record.Alias != "" {
		z.byName[record.Name] = append(z.byName[record.Name], record)
	}
}

// ProtectNames has every batch refused that touches one of the names, as a policy could.
func (c *Cloud) ProtectNames(zoneID string, names ...string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.zones[zoneID].protected = names
}

// RecordChanges returns every batch applied so far.
func (c *Cloud) RecordChanges() []RecordChange {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Clone(c.recordChanges)
}

func (r Record) sameKey(other Record) bool { return r.Type == other.Type && r.SetID == other.SetID }

// position sorts as Route 53 does: by the labels in reverse.
func (r Record) position() string {
	labels := strings.Split(strings.TrimSuffix(r.Name, "."), ".")
	slices.Reverse(labels)
	return strings.Join(labels, ".") + ".\x00" + r.Type + "\x00" + r.SetID
}

func (z *zone) list() []Record {
	if z.sorted == nil {
		byPosition := map[string]Record{}
		for _, records := range z.byName {
			for _, record := range records {
				byPosition[record.position()] = record
			}
		}
		for _, position := range slices.Sorted(maps.Keys(byPosition)) {
			z.sorted = append(z.sorted, byPosition[position])
		}
	}
	return z.sorted
}

// recordPage returns records from a position on, and the first record that did not fit.
func (c *Cloud) recordPage(records []Record, from string, size int, effect Effect) (page []Record, next *Record) {
	if effect == Empty {
		return nil, nil
	}
	start, _ := slices.BinarySearchFunc(records, from, func(r Record, from string) int { return cmp.Compare(r.position(), from) })
	if size = min(size, cmp.Or(c.behaviour.PageSize, size)); start+size < len(records) {
		return records[start : start+size], &records[start+size]
	}
	return records[start:], nil
}

// recordStep is one addition or deletion.
type recordStep struct {
	Record
	add bool
}

// changeZone applies every step or none.
func (c *Cloud) changeZone(z *zone, actor string, steps []recordStep, maxValues int) error {
	next, change := maps.Clone(z.byName), RecordChange{At: time.Now(), Actor: actor, Zone: z.id}
	for _, step := range steps {
		sets := slices.Clone(next[step.Name])
		i := slices.IndexFunc(sets, step.sameKey)
		var err error
		switch {
		case slices.Contains(z.protected, step.Name):
			err = errInvalid
		case step.add && i >= 0:
			err = errExists
		case step.add:
			err = z.admits(step.Record, sets, maxValues)
			next[step.Name], change.Added = append(sets, step.Record), append(change.Added, step.Record)
		case i < 0:
			err = errAbsent
		case sets[i].TTL != step.TTL || sets[i].Alias != step.Alias || sets[i].AliasZone != step.AliasZone ||
			!slices.Equal(slices.Sorted(slices.Values(sets[i].Values)), slices.Sorted(slices.Values(step.Values))):
			err = errMismatch
		default:
			next[step.Name], change.Removed = slices.Delete(sets, i, i+1), append(change.Removed, step.Record)
		}
		if err != nil {
			return fmt.Errorf("the record set [name='%s', type='%s'] cannot be changed: %w", step.Name, step.Type, err)
		}
	}
	z.byName, z.sorted, c.recordChanges = next, nil, append(c.recordChanges, change)
	return nil
}

var quotedStrings = regexp.MustCompile(`^"([^"\\]|\\.){0,255}"( "([^"\\]|\\.){0,255}")*$`)

func (z *zone) admits(record Record, beside []Record, maxValues int) error {
	isCNAME := func(r Record) bool { return r.Type == "CNAME" }
	malformed := func(value string) bool {
		ip, _ := netip.ParseAddr(value)
		return (record.Type == "A" && !ip.Is4()) || (record.Type == "AAAA" && !ip.Is6()) ||
			(record.Type == "TXT" && (len(value) > 4000 || !quotedStrings.MatchString(value)))
	}
	switch {
	case len(record.Values) > maxValues:
		return errQuota
	case !strings.HasSuffix("."+record.Name, "."+z.name), len(record.Name) > 254,
		(len(record.Values) == 0) == (record.Alias == ""), record.Alias != "" && record.TTL != 0,
		slices.ContainsFunc(record.Values, malformed), len(slices.Compact(slices.Sorted(slices.Values(record.Values)))) < len(record.Values),
		slices.ContainsFunc(beside, isCNAME), isCNAME(record) && (len(beside) > 0 || len(record.Values) > 1),
		slices.ContainsFunc(beside, func(r Record) bool { return r.Type == record.Type && (r.SetID == "") != (record.SetID == "") }):
		return errInvalid
	}
	return nil
}

func valueSize(steps []recordStep) (count, bytes int) {
	for _, step := range steps {
		count += len(step.Values)
		bytes += len(strings.Join(step.Values, ""))
	}
	return count, bytes
}
