// Command chartvalues reads a chart's values.schema.json, and prints the path of each value.
package main

import (
	"encoding/json"
	"fmt"
	"log"
	"os"
)

type schema struct{ Properties map[string]schema }

func main() {
	var root schema
	if err := json.NewDecoder(os.Stdin).Decode(&root); err != nil {
		log.Fatal(err)
	}
	root.print("")
}

func (s schema) print(prefix string) {
	for name, child := range s.Properties {
		fmt.Println(prefix + name)
		child.print(prefix + name + ".")
	}
}
