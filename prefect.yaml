# The deployments, for `prefect deploy --all` and for `zsl serve`. docs/operating.md explains them.
name: zsl

build:
  # A worker would otherwise run each flow in a temporary folder. Relative paths start where you deploy.
  - prefect.deployments.steps.run_shell_script:
      id: here
      script: pwd
      stream_output: false
push: []
pull: []

definitions:
  pool: &pool
    name: zsl
    job_variables:
      working_dir: "{{ here.stdout }}"
      env:
        PREFECT_FLOWS_HEARTBEAT_FREQUENCY: "30"
        PREFECT_LOGGING_EXTRA_LOGGERS: zsl
        DO_NOT_TRACK: "1"

deployments:
  - name: default
    entrypoint: flows.pipeline.train
    work_pool: *pool
    triggers:
      - name: Train when the data changes
        type: event
        expect: [zsl.data.changed]
        match:
          prefect.resource.id: zsl.workspace.*
        parameters:
          triggered: true
          data: "{{ event.payload.data }}"
          attributes: "{{ event.payload.attributes }}"
          split: "{{ event.payload.split }}"
          workspace: "{{ event.payload.workspace }}"
          backbone: "{{ event.payload.backbone }}"

  - name: scheduled
    entrypoint: flows.pipeline.extract
    work_pool: *pool
    schedules:
      - cron: "*/15 * * * *"

  - name: default
    entrypoint: flows.pipeline.evaluate
    work_pool: *pool
