// build: the closure, without activating it.

package main

import "context"

func buildTool() tool {
	return newTool("build",
		"Build the configuration without activating it. A failure names the file and line, or the failed derivation with its log.",
		readsOnly, build)
}

type buildResult struct {
	diagnosis
	StorePath        string `json:"store_path"`
	DerivationsBuilt int    `json:"derivations_built"`
	provenance
}

func build(ctx context.Context, c *call, arguments targetArguments) (envelope, error) {
	t, err := c.resolve(ctx, arguments)
	if err != nil {
		return nil, err
	}
	built, err := c.buildClosure(ctx, t)
	return &buildResult{StorePath: built.path, DerivationsBuilt: built.derivations}, err
}
