{
  description = "A machine and a home, small enough to need no inputs";

  outputs =
    _:
    let
      small = import ./small.nix;
    in
    {
      nixosConfigurations.testhost = small.system [ ./configuration.nix ];
      darwinConfigurations.testhost = small.system [ ./configuration.nix ];
      homeConfigurations.alice = small.home [ ./home.nix ];
    };
}
