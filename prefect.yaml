# The deployments, for `prefect deploy --all` and for `zsl serve`. docs/reference/operating.md explains them.
name: zsl

# Runs start in the folder that you deploy from, so relative paths do too. With no pull step, a worker
# would copy a folder for each run and work in the copy.
build:
  - prefect.deployments.steps.run_shell_script:
      id: here
      script: pwd
      stream_output: false
push:
  - flows.liveness.create_automations: {}
pull:
  - prefect.deployments.steps.set_working_directory:
      directory: "{{ here.stdout }}"

definitions:
  pool: &pool
    name: zsl
    job_variables:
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
          # A template gives text, so a list travels as JSON.
          column:
            __prefect_kind: json
            value: {__prefect_kind: jinja, template: "{{ (event.payload.column or none) | tojson }}"}
          missing:
            __prefect_kind: json
            value: {__prefect_kind: jinja, template: "{{ (event.payload.missing or none) | tojson }}"}
          data_column:
            __prefect_kind: json
            value: {__prefect_kind: jinja, template: "{{ (event.payload.data_column or none) | tojson }}"}
          labels_from: "{{ event.payload.labels_from }}"
          encoding: "{{ event.payload.encoding }}"
          group: "{{ event.payload.group }}"
          boxes: "{{ event.payload.boxes }}"
          box_threshold:
            __prefect_kind: json
            value: {__prefect_kind: jinja, template: "{{ event.payload.box_threshold | default(0.2) | tojson }}"}
          workspace: "{{ event.payload.workspace }}"
          backbone: "{{ event.payload.backbone }}"
          vlm: "{{ event.payload.vlm }}"
          quality: "{{ event.payload.quality }}"
          precision: "{{ event.payload.precision }}"

  - name: scheduled
    entrypoint: flows.pipeline.extract
    work_pool: *pool
    schedules:
      - cron: "*/15 * * * *"

  - name: default
    entrypoint: flows.pipeline.evaluate
    work_pool: *pool

  - name: scheduled
    entrypoint: flows.pipeline.classify
    work_pool: *pool
    schedules:
      - cron: "*/15 * * * *"
