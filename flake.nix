{
  description = "Lets an AI agent inspect, build, diff, activate and roll back a Nix-managed machine";

  inputs.nixpkgs.url = "github:NixOS/nixpkgs/nixpkgs-unstable";

  outputs =
    inputs@{ self, nixpkgs }:
    let
      inherit (nixpkgs) lib;
      eachSystem =
        outputFor:
        lib.genAttrs [ "x86_64-linux" "aarch64-linux" "aarch64-darwin" ] (
          system: outputFor system nixpkgs.legacyPackages.${system}
        );
    in
    {
      packages = eachSystem (
        _: pkgs: rec {
          nix-agent = pkgs.callPackage ./nix/package.nix { };
          default = nix-agent;
        }
      );

      apps = eachSystem (
        system: _: {
          default = {
            type = "app";
            program = lib.getExe self.packages.${system}.default;
            meta = { inherit (self.packages.${system}.default.meta) description; };
          };
        }
      );

      nixosModules.default = ./nix/modules/nixos.nix;
      darwinModules.default = ./nix/modules/darwin.nix;
      homeManagerModules.default = ./nix/modules/home-manager.nix;

      lib = import ./nix/rigs;
      riglets.nix-agent = {
        key = "nix-agent";
        imports = [ (import ./nix/riglet.nix self) ];
      };
      rigs = eachSystem (
        _: pkgs:
        self.lib.rigs {
          inherit inputs pkgs;
          src = ./examples/rig;
        }
      );

      devShells = eachSystem (
        _: pkgs: {
          default = pkgs.mkShell {
            packages = with pkgs; [
              deadnix
              go
              go-tools
              nixfmt
              nodejs
              shellcheck
              statix
            ];
          };
        }
      );

      checks = eachSystem (
        system: pkgs: {
          package = self.packages.${system}.default;
          rig = self.rigs.${system}.default;
          lint = pkgs.runCommand "nix-agent-lint" { } ''
            ${lib.getExe pkgs.statix} check ${./nix}
            ${lib.getExe pkgs.deadnix} --fail ${./nix}
            touch $out
          '';
        }
      );

      formatter = eachSystem (_: pkgs: pkgs.nixfmt);
    };
}
