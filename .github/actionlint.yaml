self-hosted-runner:
  labels: [ascend]
