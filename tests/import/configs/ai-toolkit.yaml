---
job: extension
config:
  name: "cafe_v1"  # a café
  process:
    - type: 'sd_trainer'
      training_folder: "output"
      device: cuda:0
      trigger_word: p3r5on
      network:
        type: "lora"
        linear: 32
        linear_alpha: 16
        conv: 16
        lokr_full_rank: true
        network_kwargs:
          ignore_if_contains: []
      save:
        dtype: bf16
        save_every: 250
        max_step_saves_to_keep: 4
      datasets:
        - folder_path: "people"
          is_reg: yes
          resolution: 512
        - folder_path: "photos"
          mask_path: null
          caption_ext: "txt"
          caption_dropout_rate: 0.05
          shuffle_tokens: false
          resolution: [ 768, 1024 ]
      train:
        batch_size: 1
        steps: 3000
        gradient_accumulation: 2
        train_unet: true
        train_text_encoder: false
        noise_scheduler: "flowmatch"
        timestep_type: weighted
        content_or_style: balanced
        optimizer: "adamw8bit"
        optimizer_params:
          weight_decay: 0.0001
        lr: 1e-4
        ema_config:
          use_ema: true
          ema_decay: 0.99
        dtype: bf16
        diff_output_preservation: true
      model:
        name_or_path: "Tongyi-MAI/Z-Image-Turbo"
        arch: "zimage:turbo"
        assistant_lora_path: ostris/zimage_turbo_training_adapter/zimage_turbo_training_adapter_v2.safetensors
        quantize: true
        low_vram: true
      sample:
        sampler: "flowmatch"
        sample_every: 250
        width: 1000
        height: 768
        prompts:
          - "[trigger] in a café, at night"
          - "a dog --seed 7"
        neg: ""
        seed: 42
        walk_seed: true
        guidance_scale: 1
        sample_steps: 8
meta:
  name: "[name]"
  version: '1.0'
