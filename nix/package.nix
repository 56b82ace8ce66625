{
  lib,
  stdenv,
  buildGoModule,
  makeBinaryWrapper,
  deadnix,
  nixfmt,
  nvd,
  statix,
  # Leaves out discovery, editing, evolve and rigs, and with them all network code.
  coreOnly ? false,
}:
buildGoModule {
  pname = "nix-agent";
  version = "0.1.1";

  src = lib.fileset.toSource {
    root = ../.;
    fileset = lib.fileset.unions [
      (lib.fileset.fileFilter (file: file.hasExt "go") ../.)
      ../go.mod
      ../go.sum
      # Embedded in the binary.
      ../examples/rig
      ../nix
      ../skills
      # For the tests.
      ../fakebin
      ../testdata
    ];
  };

  # Of the two test modules and theirs; the binary links none of them.
  vendorHash = "sha256-aruyXu/MGsVkTTYyTNdEWKhJ2h45X0knZL0OFBUGQvc=";
  subPackages = [ "." ];
  tags = lib.optional coreOnly "core";
  env.CGO_ENABLED = 0;
  ldflags = [ "-s" ];

  # The goldens hold store paths that were recorded under Linux's /tmp.
  doCheck = stdenv.hostPlatform.isLinux;
  checkFlags = [ "-run=^Test(Golden|ProtocolTranscript|ToolList)$" ];

  nativeBuildInputs = [ makeBinaryWrapper ];
  postInstall = ''
    wrapProgram $out/bin/nix-agent --suffix PATH : ${
      lib.makeBinPath [
        deadnix
        nixfmt
        nvd
        statix
      ]
    }
  '';

  meta = {
    description = "Lets an AI agent inspect, build, diff, activate and roll back a Nix-managed machine";
    license = lib.licenses.mit;
    mainProgram = "nix-agent";
    platforms = lib.platforms.linux ++ lib.platforms.darwin;
  };
}
