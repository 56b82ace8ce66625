# The module of an input that the configuration does not import yet.
extra:
let
  # An input, wired to its own inputs as the user's flake.lock has them.
  input =
    key:
    let
      node = extra.inputs.${key};
      source = builtins.fetchTree node.locked;
      inputs = builtins.mapAttrs (_: input) node.inputs;
      outputs = (import (source.outPath + "/${node.dir}/flake.nix")).outputs (
        inputs // { inherit self; }
      );
      self = outputs // source // { inherit inputs outputs; };
    in
    if node.flake then self else source;

  flake = input extra.input;
  offered = builtins.foldl' (found: name: flake.${name} or found) { } extra.moduleOutputs;
in
if extra.module != [ ] then
  builtins.foldl' (set: name: set.${name}) flake extra.module
else if offered == { } then
  throw "That input has no ${toString extra.moduleOutputs}. Pass module as INPUT.OUTPUT.NAME; its outputs are: ${
    toString (builtins.attrNames flake.outputs or { })
  }"
else
  offered.default or { imports = builtins.attrValues offered; }
