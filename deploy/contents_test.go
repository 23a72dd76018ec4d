package deploy

import "testing"

func TestEveryNumberInTheCRDsIsBounded(t *testing.T) {
	crds, err := CRDs()
	if err != nil || len(crds) == 0 {
		t.Fatal("no CRDs: ", err)
	}
	var visit func(path string, schema Schema)
	visit = func(path string, schema Schema) {
		if schema.Type == "integer" && (schema.Minimum == nil || schema.Maximum == nil) {
			t.Errorf("%s has no minimum or no maximum", path)
		}
		if schema.Items != nil {
			visit(path+"[]", *schema.Items)
		}
		for name, field := range schema.Properties {
			// Their schema is Kubernetes's own.
			if name != "conditions" {
				visit(path+"."+name, field)
			}
		}
	}
	for _, crd := range crds {
		visit(crd.Name, crd.Spec.Versions[0].Schema.OpenAPIV3Schema)
	}
}
