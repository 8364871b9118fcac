version: "2"

run:
  tests: true

linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - depguard
    - errorlint
    - gocritic
    - misspell
    - nolintlint
    - revive
    - unconvert
    - unparam
    - usestdlibvars
  settings:
    errcheck:
      exclude-functions:
        # Terminal output has nowhere to report its own failure.
        - fmt.Fprint
        - fmt.Fprintf
        - fmt.Fprintln
    nolintlint:
      require-explanation: true
      require-specific: true
    depguard:
      rules:
        fx-only-in-wiring-and-cmd:
          files: ["$all", "!**/wiring/**", "!**/cmd/**"]
          deny:
            - {pkg: go.uber.org/fx, desc: only wiring and cmd assemble}
            - {pkg: github.com/penstock-buffer/penstock/wiring, desc: imports point from cmd to wiring to stages}
        nothing-imports-cmd:
          files: ["$all", "!**/cmd/**"]
          deny:
            - {pkg: github.com/penstock-buffer/penstock/cmd, desc: imports point away from cmd}
        foundations-import-no-stage:
          files: ["**/codecs/**", "**/platform/**", "**/sinksdk/**", "**/client/**"]
          deny:
            - {pkg: github.com/penstock-buffer/penstock/stages, desc: stages build on these packages}
        public-libraries-pull-in-no-server:
          files: ["**/sinksdk/**", "**/client/**", "!$test"]
          deny:
            - {pkg: github.com/penstock-buffer/penstock/platform, desc: server code}
            - {pkg: github.com/penstock-buffer/penstock/codecs/block, desc: server code}
            - {pkg: github.com/prometheus, desc: server code}
        codecs-open-nothing:
          files: ["**/codecs/**", "!$test"]
          deny:
            - {pkg: os$, desc: codecs work on bytes and readers}
            - {pkg: net$, desc: codecs work on bytes and readers}
            - {pkg: github.com/penstock-buffer/penstock/platform, desc: codecs work on bytes and readers}
        no-stage-imports-another:
          files: ["**/stages/**", "!$test"]
          deny:
            - {pkg: github.com/penstock-buffer/penstock/stages/queue$, desc: stages meet only in wiring}
            - {pkg: github.com/penstock-buffer/penstock/stages/compress$, desc: stages meet only in wiring}
            - {pkg: github.com/penstock-buffer/penstock/stages/write$, desc: stages meet only in wiring}
            - {pkg: github.com/penstock-buffer/penstock/stages/fsync$, desc: stages meet only in wiring}
            - {pkg: github.com/penstock-buffer/penstock/stages/ack$, desc: stages meet only in wiring}
            - {pkg: github.com/penstock-buffer/penstock/stages/bridge$, desc: stages meet only in wiring}
            - {pkg: github.com/penstock-buffer/penstock/stages/compact$, desc: stages meet only in wiring}
            - {pkg: github.com/penstock-buffer/penstock/stages/ingest/, desc: transports meet only in wiring}
            - {pkg: github.com/penstock-buffer/penstock/stages/trace$, desc: stages meet only in wiring}
        only-transports-import-ingest:
          files: ["**/stages/**", "!**/stages/ingest/**", "!$test"]
          deny:
            - {pkg: github.com/penstock-buffer/penstock/stages/ingest$, desc: stages meet only in wiring}
        only-the-store-knows-the-files:
          files: ["**/cmd/cli/**", "**/cmd/internal/inspect/**", "**/cmd/internal/migrate/**", "**/wiring/*.go", "!$test"]
          deny:
            - {pkg: github.com/penstock-buffer/penstock/codecs/block, desc: use stages/store or stages/store/offline}
            - {pkg: github.com/penstock-buffer/penstock/stages/store/cursor, desc: use stages/store or stages/store/offline}
        store-stands-alone:
          files: ["**/stages/store/**", "!$test"]
          deny:
            - {pkg: github.com/penstock-buffer/penstock/stages$, desc: the store knows nothing of the pipeline}
            - {pkg: os$, desc: the store reaches files through platform/disk}
        admin-does-not-import-wiring:
          files: ["**/wiring/admin/**", "!$test"]
          deny:
            - {pkg: github.com/penstock-buffer/penstock/wiring$, desc: wiring imports admin}
        drivers-are-passed-in:
          files: ["**/stages/**", "**/wiring/**", "**/cmd/cli/**", "!$test"]
          deny:
            - {pkg: github.com/penstock-buffer/penstock/sinksdk/builtin$, desc: an embedder links only the drivers that it uses}
        no-simulation-in-the-server:
          files: ["$all", "!$test", "!**/wiring/internal/sim/**", "!**/platform/disk/simdisk/**", "!**/platform/testbed/**"]
          deny:
            - {pkg: github.com/penstock-buffer/penstock/platform/testbed, desc: for tests only}
            - {pkg: github.com/penstock-buffer/penstock/platform/disk/simdisk, desc: for tests only}
            - {pkg: github.com/penstock-buffer/penstock/wiring/internal/sim, desc: for tests only}

issues:
  max-issues-per-linter: 0
  max-same-issues: 0

formatters:
  enable:
    - gofmt
