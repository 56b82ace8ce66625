{
  inputs.nixpkgs.url = "github:NixOS/nixpkgs/nixpkgs-unstable";

  outputs =
    inputs@{ self, nixpkgs, ... }:
    let
      # A copy of nix-agent's library. With nix-agent as an input, this is inputs.nix-agent.lib.
      library = import ./rigs;
    in
    {
      riglets = library.riglets {
        inherit self;
        src = ./.;
      };
      packages = self.rigs;
      rigs = builtins.mapAttrs (
        _: pkgs:
        library.rigs {
          inherit inputs pkgs;
          src = ./.;
        }
      ) nixpkgs.legacyPackages;
    };
}
