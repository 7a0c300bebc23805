# The compatibility table: `host` cells on GitHub's runners, `npu` cells on a lab's own, joined into one.
# The npu jobs need runners with the label `ascend`, Docker and the driver. Once there are some, set the
# repository variable ASCEND_RUNNERS to true. Pull requests never start this, so no stranger's code reaches a lab.
name: Matrix

on:
  schedule:
    - cron: "17 2 * * 1"
  workflow_dispatch:

permissions:
  contents: read

env:
  UV_TORCH_BACKEND: cpu
  ASCEND_MATRIX_VENDOR_INDEX: ${{ secrets.ASCEND_MATRIX_VENDOR_INDEX }}

jobs:
  plan:
    runs-on: ubuntu-24.04
    outputs:
      jobs: ${{ steps.plan.outputs.jobs }}
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - uses: astral-sh/setup-uv@v9.0.0
      - id: plan
        run: |
          jobs=$(uvx --from . ascend-matrix plan --json --out results)
          echo "jobs=$jobs" >> "$GITHUB_OUTPUT"
      - uses: actions/upload-artifact@v7
        with:
          name: results-plan
          path: results/plan

  host:
    name: host ${{ matrix.name }}
    needs: plan
    runs-on: ubuntu-24.04
    timeout-minutes: 120
    strategy:
      fail-fast: false
      matrix: ${{ fromJSON(needs.plan.outputs.jobs) }}
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - uses: astral-sh/setup-uv@v9.0.0
        with:
          enable-cache: true
          cache-dependency-glob: constraints/*.txt
          cache-suffix: ${{ matrix.name }}
      - env:
          ARGS: ${{ toJSON(matrix.args) }}
        run: |
          mapfile -t args < <(jq -r '.[]' <<< "$ARGS")
          uvx --from . ascend-matrix matrix --evidence host --out results/job "${args[@]}"
      - uses: actions/upload-artifact@v7
        if: ${{ !cancelled() }}
        with:
          name: results-host-${{ matrix.name }}
          path: results/job

  npu:
    name: npu ${{ matrix.name }}
    needs: plan
    if: vars.ASCEND_RUNNERS == 'true'
    runs-on: [self-hosted, linux, ascend]
    timeout-minutes: 360
    strategy:
      fail-fast: false
      matrix: ${{ fromJSON(needs.plan.outputs.jobs) }}
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - uses: astral-sh/setup-uv@v9.0.0
      - name: Run in the image of the stack's CANN, on this runner's chips
        env:
          ARGS: ${{ toJSON(matrix.args) }}
        run: |
          mapfile -t args < <(jq -r '.[]' <<< "$ARGS")
          line=$(uvx --from . ascend-matrix plan --docker --evidence npu --out results "${args[@]}")
          bash -c "$line"
      - uses: actions/upload-artifact@v7
        if: ${{ !cancelled() }}
        with:
          name: results-npu-${{ matrix.name }}
          path: results/${{ matrix.name }}

  # Follows the vendor. It stands apart from the table, whose stacks are pinned.
  newest:
    runs-on: ubuntu-24.04
    timeout-minutes: 120
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - uses: astral-sh/setup-uv@v9.0.0
      - run: uvx --from . ascend-matrix matrix --newest --stack newest --evidence host --out results/newest
      - name: Show the table
        if: ${{ !cancelled() }}
        run: cat results/newest/table.md >> "$GITHUB_STEP_SUMMARY"
      - uses: actions/upload-artifact@v7
        if: ${{ !cancelled() }}
        with:
          name: newest
          path: results/newest

  merge:
    needs: [plan, host, npu]
    if: ${{ !cancelled() && needs.plan.result == 'success' }}
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - uses: astral-sh/setup-uv@v9.0.0
      - uses: actions/download-artifact@v8
        with:
          pattern: results-*
          path: results/jobs
      - run: uvx --from . ascend-matrix merge results/jobs/* --out results/table
      - name: Show the table
        if: ${{ !cancelled() }}
        run: cat results/table/table.md >> "$GITHUB_STEP_SUMMARY"
      - uses: actions/upload-artifact@v7
        if: ${{ !cancelled() }}
        with:
          name: table
          path: results/table
