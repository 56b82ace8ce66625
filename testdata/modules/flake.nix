{
  description = "The real module system and real Home Manager modules, without nixpkgs";

  inputs = {
    nixpkgs-lib = {
      url = "path:@INPUTS@/nixpkgs.lib";
      flake = false;
    };
    home-manager = {
      url = "path:@INPUTS@/home-manager";
      flake = false;
    };
  };

  outputs =
    { nixpkgs-lib, home-manager, ... }:
    let
      lib = import "${nixpkgs-lib}/lib";
      pkgs = import ./pkgs.nix lib;
      homeLib = import "${home-manager}/modules/lib/stdlib-extended.nix" lib;
      withoutNixpkgs.disabledModules = [ "services-modular" ];
    in
    {
      nixosConfigurations.testhost = lib.evalModules {
        class = "nixos";
        specialArgs = { inherit pkgs; };
        modules = [
          ./base.nix
          "${home-manager}/nixos/common.nix"
          ./configuration.nix
          ./server.nix
          {
            time.timeZone = "Europe/Oslo";
            home-manager = {
              useGlobalPkgs = true;
              sharedModules = [ withoutNixpkgs ];
              users.alice = import ./home.nix;
            };
          }
        ];
      };

      homeConfigurations.alice = homeLib.evalModules {
        class = "homeManager";
        specialArgs.modulesPath = "${home-manager}/modules";
        modules = [
          ./home.nix
          withoutNixpkgs
          {
            home.username = "alice";
            home.homeDirectory = "/home/alice";
          }
        ]
        ++ import "${home-manager}/modules/modules.nix" {
          inherit pkgs;
          lib = homeLib;
          useNixpkgsModule = false;
        };
      };
    };
}
