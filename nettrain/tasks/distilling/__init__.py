"""`train.distill`: one small network, the student, learns the answers of the trained model, the teacher."""
