module nix-agent

go 1.25

require (
	github.com/google/shlex v0.0.0-20191202100458-e7afc7fbc510
	github.com/sebdah/goldie/v2 v2.8.0
)

require (
	github.com/pmezard/go-difflib v1.0.0 // indirect
	github.com/sergi/go-diff v1.0.0 // indirect
)
